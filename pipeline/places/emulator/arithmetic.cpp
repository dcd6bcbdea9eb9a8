// A qemu plugin that does Arm's commonest float arithmetic with this computer's own instructions, to the same bits.
//
// qemu computes fp16 in software, one lane at a time. For each instruction it calls a helper function, which it lists in
// a table by name. This puts faster ones into that table. They leave to qemu's own all that is not plain IEEE 754: a
// value that is not finite, another way of rounding, or flushing to zero. They raise no inexact or underflow flag.
//
// The names and arguments are those of the pinned qemu, and test_emulated_arithmetic.py holds each helper to its own.

#include <immintrin.h>
#include <link.h>

#include <cmath>
#include <cstdint>
#include <cstring>

#define VECTORISED __attribute__((target("avx2,f16c,fma")))

namespace {

using Register = __m128i;

// How qemu says that a register is used whole or by half. The number of a lane follows these bits.
constexpr uint32_t WHOLE = 0x201, LOWER_HALF = 0x001, SIZE_BITS = 10;

Register load(const void* from) { return _mm_loadu_si128(static_cast<const Register*>(from)); }

bool are_equal(Register a, Register b) { return _mm_movemask_epi8(_mm_cmpeq_epi8(a, b)) == 0xffff; }

float as_float(uint32_t bits) { return _mm_cvtss_f32(_mm_castsi128_ps(_mm_cvtsi32_si128(static_cast<int>(bits)))); }

struct Half {
    using Lane = int16_t;
    using Values = __m256;

    VECTORISED static Values all(float value) { return _mm256_set1_ps(value); }
    VECTORISED static Values widened(Register lanes) { return _mm256_cvtph_ps(lanes); }
    VECTORISED static Register narrowed(Values values) { return _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT); }
    static Register repeated(Lane lane) { return _mm_set1_epi16(lane); }
    static Register not_finite(Register lanes) { return _mm_cmpeq_epi16(lanes & repeated(0x7c00), repeated(0x7c00)); }

    // The product is exact in fp32. A sum that is not gets an odd last bit, so that rounding twice equals rounding once.
    VECTORISED static Register multiply_add(Values a, Values b, Values c) {
        const Values product = a * b, sum = product + c, of_c = sum - product;
        const Values lost = (product - (sum - of_c)) + (c - of_c);
        const __m256i inexact = _mm256_castps_si256(_mm256_cmp_ps(lost, all(0), _CMP_NEQ_OQ));
        const __m256i overshot = _mm256_srai_epi32(_mm256_castps_si256(_mm256_xor_ps(sum, lost)), 31) & inexact;
        const __m256i towards_zero = _mm256_add_epi32(_mm256_castps_si256(sum), overshot);
        return narrowed(_mm256_castsi256_ps(towards_zero | _mm256_srli_epi32(inexact, 31)));
    }
};

struct Single {
    using Lane = int32_t;
    using Values = __m128;

    static Values all(float value) { return _mm_set1_ps(value); }
    static Values widened(Register lanes) { return _mm_castsi128_ps(lanes); }
    static Register narrowed(Values values) { return _mm_castps_si128(values); }
    static Register repeated(Lane lane) { return _mm_set1_epi32(lane); }
    static Register not_finite(Register lanes) {
        return _mm_cmpeq_epi32(lanes & repeated(0x7f800000), repeated(0x7f800000));
    }
    VECTORISED static Register multiply_add(Values a, Values b, Values c) { return narrowed(_mm_fmadd_ps(a, b, c)); }
};

bool rounds_plainly(const Register (&status)[2]);

// qemu has a status of at most 32 bytes for each kind of float. Its layout need not be known, as each new one is tried.
template <class Float>
bool is_plain(const void* status) {
    static thread_local Register tried[2] = {{-1, -1}, {-1, -1}};
    static thread_local bool was_plain;
    const Register first = load(status), second = load(static_cast<const Register*>(status) + 1);
    if (!are_equal((first ^ tried[0]) | (second ^ tried[1]), Register{})) {
        tried[0] = first, tried[1] = second;
        was_plain = rounds_plainly(tried);
    }
    return was_plain;
}

enum Operation { MINIMUM, MAXIMUM, ADD, SUBTRACT, MULTIPLY, MULTIPLY_ADD, MULTIPLY_SUBTRACT };

// `BY_LANE` takes one lane of `right` for all.
template <class Float, Operation OPERATION, bool BY_LANE = false>
struct Vector {
    static inline void (*original)(void*, void*, void*, void*, uint32_t);

    VECTORISED static void helper(void* result, void* left, void* right, void* status, uint32_t size) {
        if (!is_plain<Float>(status) || !compute(result, left, right, result, size)) {
            original(result, left, right, status, size);
        }
    }

    // False, with nothing written, if it is left to qemu.
    VECTORISED static bool compute(void* result, const void* left, const void* right, const void* addend, uint32_t size) {
        const auto* lanes = static_cast<const typename Float::Lane*>(right);
        const Register others = BY_LANE ? Float::repeated(lanes[size >> SIZE_BITS]) : load(right);
        const auto a = Float::widened(load(left)), b = Float::widened(others);
        Register found, odd;
        if (OPERATION <= MAXIMUM) {  // asking both ways round orders the two zeros
            found = OPERATION == MINIMUM ? Float::narrowed(a < b ? a : b) | Float::narrowed(b < a ? b : a)
                                         : Float::narrowed(a > b ? a : b) & Float::narrowed(b > a ? b : a);
            odd = Float::not_finite(load(left)) | Float::not_finite(others);
        } else {
            found = OPERATION <= SUBTRACT   ? Float::multiply_add(b, Float::all(OPERATION == ADD ? 1 : -1), a)
                    : OPERATION == MULTIPLY ? Float::multiply_add(a, b, Float::all(-0.0f))
                    : Float::multiply_add(OPERATION == MULTIPLY_ADD ? a : -a, b, Float::widened(load(addend)));
            odd = Float::not_finite(found);
        }
        const uint32_t used = size & ((1 << SIZE_BITS) - 1);
        if (_mm_movemask_epi8(odd) & (used == WHOLE ? 0xffff : 0xff) || (used != WHOLE && used != LOWER_HALF)) return false;
        _mm_storeu_si128(static_cast<Register*>(result), used == WHOLE ? found : _mm_move_epi64(found));
        return true;
    }
};

template <class Float, Operation OPERATION>
struct AccumulatingByLane {
    static inline void (*original)(void*, void*, void*, void*, void*, uint32_t);

    VECTORISED static void helper(void* result, void* left, void* right, void* addend, void* status, uint32_t size) {
        if (!is_plain<Float>(status) || !Vector<Float, OPERATION, true>::compute(result, left, right, addend, size)) {
            original(result, left, right, addend, status, size);
        }
    }
};

// These two prepare the weights, which takes longer than a sample.
struct ScalarMultiplyAdd {
    static inline uint32_t (*original)(uint32_t, uint32_t, uint32_t, void*);

    VECTORISED static uint32_t helper(uint32_t a, uint32_t b, uint32_t c, void* status) {
        const float found = std::fma(as_float(a), as_float(b), as_float(c));
        const bool is_right = std::isfinite(found) && is_plain<Single>(status);
        return is_right ? _mm_cvtsi128_si32(_mm_castps_si128(_mm_set_ss(found))) : original(a, b, c, status);
    }
};

struct ToHalf {
    static inline uint32_t (*original)(uint32_t, void*, uint32_t);

    VECTORISED static uint32_t helper(uint32_t bits, void* status, uint32_t is_other_format) {
        const uint32_t found = _cvtss_sh(as_float(bits), _MM_FROUND_TO_NEAREST_INT);
        const bool is_right = (found & 0x7c00) != 0x7c00 && !is_other_format && is_plain<Single>(status);
        return is_right ? found : original(bits, status, is_other_format);
    }
};

// Asks qemu for four sums: one that must round up, one down, a tie, and a subnormal one.
bool rounds_plainly(const Register (&status)[2]) {
    Register copy[2] = {status[0], status[1]};
    __m128 sums{1, -1, 1, 0}, steps{0x3p-25f, -0x3p-25f, 0x1p-24f, 0x1p-140f}, ones{1, 1, 1, 1};
    const auto add = Vector<Single, MULTIPLY_ADD>::original;
    if (add) add(&sums, &steps, &ones, copy, WHOLE);
    return are_equal(Single::narrowed(sums), Single::narrowed(__m128{0x1.000002p0f, -0x1.000002p0f, 1, 0x1p-140f}));
}

// If `entry` is the one for that name, it gets that instruction's helper.
template <class Instruction>
void replace(uintptr_t* entry, const char* name) {
    if (std::strcmp(reinterpret_cast<const char*>(entry[1]), name)) return;
    Instruction::original = reinterpret_cast<decltype(Instruction::original)>(entry[0]);
    entry[0] = reinterpret_cast<uintptr_t>(Instruction::helper);
}

void replace_if_known(uintptr_t* entry) {
    replace<Vector<Half, MINIMUM>>(entry, "gvec_fmin_h");
    replace<Vector<Half, MAXIMUM>>(entry, "gvec_fmax_h");
    replace<Vector<Half, ADD>>(entry, "gvec_fadd_h");
    replace<Vector<Half, SUBTRACT>>(entry, "gvec_fsub_h");
    replace<Vector<Half, MULTIPLY>>(entry, "gvec_fmul_h");
    replace<Vector<Half, MULTIPLY, true>>(entry, "gvec_fmul_idx_h");
    replace<Vector<Half, MULTIPLY_ADD>>(entry, "gvec_vfma_h");
    replace<Vector<Half, MULTIPLY_SUBTRACT>>(entry, "gvec_vfms_h");
    replace<AccumulatingByLane<Half, MULTIPLY_ADD>>(entry, "gvec_fmla_idx_h");
    replace<AccumulatingByLane<Half, MULTIPLY_SUBTRACT>>(entry, "gvec_fmls_idx_h");
    replace<Vector<Single, MINIMUM>>(entry, "gvec_fmin_s");
    replace<Vector<Single, MAXIMUM>>(entry, "gvec_fmax_s");
    replace<Vector<Single, MULTIPLY_ADD>>(entry, "gvec_vfma_s");
    replace<AccumulatingByLane<Single, MULTIPLY_ADD>>(entry, "gvec_fmla_idx_s");
    replace<ScalarMultiplyAdd>(entry, "vfp_muladds");
    replace<ToHalf>(entry, "vfp_fcvt_f32_to_f16");
}

// Whether that address lies in a segment of the program that has just those permissions.
bool is_within(const dl_phdr_info& program, uintptr_t address, uint32_t permissions) {
    for (const auto* one = program.dlpi_phdr; one < program.dlpi_phdr + program.dlpi_phnum; one++) {
        if (one->p_type == PT_LOAD && address - program.dlpi_addr - one->p_vaddr < one->p_memsz) {
            return one->p_flags == permissions;
        }
    }
    return false;
}

// An entry starts with the address of a helper, and then that of its name. The first program to be listed is qemu.
int replace_helpers(dl_phdr_info* qemu, size_t, void*) {
    for (const auto* data = qemu->dlpi_phdr; data < qemu->dlpi_phdr + qemu->dlpi_phnum; data++) {
        auto* words = reinterpret_cast<uintptr_t*>((qemu->dlpi_addr + data->p_vaddr) & ~uintptr_t{7});
        const size_t count = data->p_type == PT_LOAD && data->p_flags & PF_W ? data->p_filesz / sizeof *words : 0;
        for (uintptr_t* entry = words; entry + 1 < words + count; entry++) {
            if (is_within(*qemu, entry[0], PF_R | PF_X) && is_within(*qemu, entry[1], PF_R)) replace_if_known(entry);
        }
    }
    return 1;
}

}  // namespace

extern "C" {

int qemu_plugin_version = 5;

int qemu_plugin_install(uint64_t, const void*, int, char**) {
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {  // every such CPU has F16C too
        dl_iterate_phdr(replace_helpers, nullptr);
    }
    return 0;
}
}
