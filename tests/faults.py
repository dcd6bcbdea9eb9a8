"""Faults put into real graphs and real converters' inputs. The benchmarks use them too."""

from contextlib import contextmanager

import numpy as np
import onnx_ir as ir

from paritygate.pipeline.passes.graphs import Edit, clean, constant, load_graph, nodes, save_graph


def edited(source, destination, fault):
    model = load_graph(source)
    fault(model)
    save_graph(clean(model), destination)
    return destination


def after(model, value, build):
    """Everything that used `value` now uses what `build(add, value)` makes of it."""
    users, made = list(value.uses()), []
    anchor = value.producer()

    def add(op_type, *inputs, **attributes):
        values = [Edit(model.graph[0]).weight(one) if isinstance(one, np.ndarray) else one for one in inputs]
        made.append(ir.node(op_type, values, attributes, name=f"fault_{value.name}_{len(made)}"))
        made[-1].outputs[0].name = f"{made[-1].name}_output"
        return made[-1].outputs[0]

    result = build(add, value)
    model.graph.insert_after(anchor, made) if anchor else model.graph.insert_before(model.graph[0], made)
    for node, position in users:
        node.replace_input_with(position, result)
    if value.is_graph_output():
        model.graph.outputs[list(model.graph.outputs).index(value)] = result
        result.name, value.name, result.type = value.name, f"{value.name}_inner", value.type
    return result


def at_input(build, position=0):
    return lambda model: after(model, model.graph.inputs[position], build)


def at_output(build, position=0):
    return lambda model: after(model, model.graph.outputs[position], build)


def floats(*values):
    return np.array(values, np.float32)


def reshaped(add, value, like):
    return add("Reshape", value, np.array(list(like.shape)))


swap_height_and_width = at_input(lambda add, x: add("Transpose", x, perm=[0, 1, 3, 2]))
read_hwc_as_chw = at_input(lambda add, x: reshaped(add, add("Transpose", x, perm=[0, 2, 3, 1]), x))
reverse_channels = at_input(lambda add, x: add("Conv", x, np.eye(3, dtype=np.float32)[::-1, :, None, None].copy()))


def renormalize(gain, offset):
    gain, offset = (floats(*values).reshape(1, 3, 1, 1) for values in (gain, offset))
    return at_input(lambda add, x: add("Add", add("Mul", x, gain), offset))


def ignore_input(position=0):
    return at_input(lambda add, x: add("Add", add("Mul", x, floats(1e-9)), floats(0.5)), position)


def scale_output(factor, position=0):
    return at_output(lambda add, y: add("Mul", y, floats(factor)), position)


def activate_output(op_type, position=0, **attributes):
    return at_output(lambda add, y: add(op_type, y, **attributes), position)


def transpose_output(perm, position=0):
    return at_output(lambda add, y: reshaped(add, add("Transpose", y, perm=perm), y), position)


def swap_outputs(first, second):
    def fault(model):
        outputs = model.graph.outputs
        one, other = outputs[first], outputs[second]
        one.name, other.name = other.name, one.name
        outputs[first], outputs[second] = other, one

    return fault


def swap_inputs(first, second):
    def fault(model):
        one, other = model.graph.inputs[first], model.graph.inputs[second]
        for users, value in [(list(one.uses()), other), (list(other.uses()), one)]:
            for node, position in users:
                node.replace_input_with(position, value)

    return fault


def nth(model, op_type, position):
    return list(nodes(model, op_type))[position]


def set_attribute(op_type, position, **attributes):
    def fault(model):
        for attribute in ir.convenience.convert_attributes(attributes):
            nth(model, op_type, position).attributes[attribute.name] = attribute

    return fault


def change_weights(op_type, position, change):
    def fault(model):
        node = [one for one in nodes(model, *op_type.split()) if constant(one.inputs[1]) is not None][position]
        node.replace_input_with(1, Edit(node).weight(np.ascontiguousarray(change(constant(node.inputs[1])))))

    return fault


def mirrored(weights):
    return weights[..., ::-1]


def flushed(weights):
    return np.where(np.abs(weights) < 6.1e-5, np.float32(0), weights)


def replace_operator(op_type, position, new, **attributes):
    def fault(model):
        node = nth(model, op_type, position)
        node.op_type = new
        node.attributes.clear()
        set_attribute(new, list(nodes(model, new)).index(node), **attributes)(model)

    return fault


def remove_operator(op_type, position):
    def fault(model):
        node = nth(model, op_type, position)
        Edit(node).replace_with(node.inputs[0])

    return fault


def train_mode(model):
    """Classifier's BatchNorm layers, which are fused into its convolutions, use a batch of one's own statistics."""
    from tests.project import trained

    norms = [layer for layer in trained("Classifier").modules() if hasattr(layer, "running_mean")]
    for norm, node in zip(norms, nodes(model, "Conv"), strict=True):
        affine = [one.detach().numpy() for one in (norm.weight, norm.bias)]
        after(model, node.outputs[0], lambda add, x, affine=affine: add("InstanceNormalization", x, *affine))


def overflow(op_type, position):
    def fault(model):
        value = nth(model, op_type, position).outputs[0]
        after(model, value, lambda add, x: add("Exp", add("Mul", add("Abs", x), floats(300))))

    return fault


@contextmanager
def miscompile(fault, only_with=None):
    """Meanwhile, in this process, every route hands its converter a graph with this fault.

    With `only_with`, a repair's name, the fault is that repair's doing.
    """
    from dataclasses import replace

    from paritygate.pipeline.convert import routes, sources, target

    def faulty(graphs, job, route, skipped, workspace, *more, **named):
        route = "onnx" if route in ("torchscript", "lowered") else route
        source, outcome = sources.prepare_source(graphs, job, route, skipped, workspace, *more, **named)
        if only_with and only_with not in source.repairs:
            return source, outcome
        return replace(source, file=edited(source.file, workspace.scratch / "faulty.onnx", fault)), outcome

    routes.prepare_source = target.prepare_source = faulty
    try:
        yield
    finally:
        routes.prepare_source = target.prepare_source = sources.prepare_source
