"""How much work the emulator is given. It is counted in multiply-adds, so that any computer chooses the same."""

BUDGET = 1.8e9  # a few seconds of one core, or about a minute with no compiler for arithmetic.cpp
MANY_MINUTES = 6 * BUDGET  # of a sample that takes longer, only the riskiest layers run, unless the whole is asked for
ANY_VALUE = 20  # the cost of rounding and storing one value, with the activation that mostly follows
