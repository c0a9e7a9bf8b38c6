"""Damages a model: field by field, so that it still decodes, or byte by byte."""

import contextlib
import copy

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

_SMALL = [-5, -2, -1, -1, 0, 0, 0, 1, 1, 1, 2, 2, 3, 4, 5, 6, 7, 9, 17, 65]
_LARGE = [127, 128, 255, -129, 1000, 2**15, 2**16, 2**24, 2**30, 2**31 - 1, -(2**31)]
_HUGE = [2**31, 2**32, 2**40, 2**62, 2**63 - 1, -(2**63)]
_REALS = [0.0, -1.0, 1.0, 0.3, 1e-45, 1e-38, 1e-12, 1e-5, 300.0, 1e12, 3e38, np.inf, np.nan]
_TEXTS = ["", "x", 'größe*/\n"', "../x", "\0", "n" * 3000, "SAME_UPPER", "VALID", "edge"]


def _changed(rng, value):
    """Another value of the same kind."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return rng.choice(rng.choice([_SMALL] * 3 + [[value - 1, value + 1]] * 2 + [_LARGE, _HUGE]))
    if isinstance(value, float):
        return rng.choice(_REALS)
    if isinstance(value, str):
        return rng.choice(_TEXTS)
    if isinstance(value, bytes):
        return rng.choice([rng.choice(_TEXTS).encode(), b"\xff\xfe", value[:-1], value * 2])
    return value


def _edited(rng, items):
    """A copy of a list, with entries changed, dropped, repeated or moved."""
    items = list(items)
    if not items:
        return items
    at, other = rng.randrange(len(items)), rng.randrange(len(items))
    match rng.randrange(14):
        case 0:
            del items[at]
        case 1:
            del items[at:]
        case 2:
            items[at:at] = [copy.deepcopy(items[other])] * rng.choice([1, 1, 1, 2, 70])
        case 3:
            items[at], items[other] = items[other], items[at]
        case 4:
            items = [_changed(rng, items[at])] * len(items)
        case _:
            items[at] = _changed(rng, items[at])
    return items


def _mutate_table(rng, table):
    if fields := [name for name, value in vars(table).items() if value is not None]:
        value = getattr(table, name := rng.choice(fields))
        value = value.tolist() if isinstance(value, np.ndarray) else value
        setattr(table, name, (_edited if isinstance(value, list) else _changed)(rng, value))


def _mutate_tflite(rng, contents):
    model = schema.ModelT.InitFromPackedBuf(contents, 0)
    graph = rng.choice(model.subgraphs)
    tensor, op = rng.choice(graph.tensors), rng.choice(graph.operators)
    buffer = model.buffers[tensor.buffer]
    match rng.randrange(12):
        case 0 | 1 | 2:
            tensor.shape = _edited(rng, tensor.shape.tolist())
            if (
                buffer.data is not None
                and 0 <= (count := np.prod(tensor.shape, dtype=float)) < 9999
            ):
                width = {0: 4, 2: 4, 4: 8, 7: 2}.get(tensor.type, 1)
                buffer.data = np.resize(buffer.data, int(count) * width)
        case 3 | 4 | 5 if op.builtinOptions:
            _mutate_table(rng, op.builtinOptions)
        case 3 | 4 if op.customOptions is not None:
            op.customOptions = list(mutated_bytes(rng, op.customOptions.tobytes()))
        case 3 | 4 | 5 if tensor.sparsity:
            level = rng.choice(tensor.sparsity.dimMetadata)
            tables = [tensor.sparsity, level, level.arraySegments, level.arrayIndices]
            _mutate_table(rng, rng.choice(tables))
        case 3 | 4 | 5 | 6:
            buffer = rng.choice(model.buffers[1:])
            buffer.data = np.int32(_edited(rng, buffer.data.view(np.int32).tolist())).view(np.uint8)
        case 7 | 8:
            _mutate_table(rng, tensor.quantization or tensor)
        case 9:
            for other in [t for t in graph.tensors if t.type == tensor.type][: rng.randint(1, 4)]:
                other.type = rng.choice([0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 15, 17])
        case 10:
            code = model.operatorCodes[op.opcodeIndex]
            code.builtinCode = rng.randrange(162)
            code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        case _:
            _mutate_table(rng, rng.choice([model, graph, graph, op, op, op, tensor, buffer]))
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _mutate_message(rng, message):
    """Changes a field of `message`, or of a message within it."""
    field, value = rng.choice(message.ListFields())
    if field.message_type and (not field.is_repeated or rng.random() < 0.8):
        _mutate_message(rng, rng.choice(value) if field.is_repeated else value)
    elif field.is_repeated:
        items = _edited(rng, copy.deepcopy(list(value)))
        del value[:]
        value.extend(items)
    else:
        setattr(message, field.name, _changed(rng, value))


_ATTRIBUTES = {
    **dict.fromkeys(["axis", "group", "block_size", "to", "output_dtype", "precision"], 1),
    **dict.fromkeys(["transA", "transB", "keepdims", "ceil_mode", "channels_last", "allowzero"], 0),
    **dict.fromkeys(["alpha", "beta", "min", "max", "value"], 1.0),
    **{name: [1, 1] for name in ("strides", "dilations", "axes", "split")},
    "auto_pad": "VALID",
    "pads": [1, 1, 1, 1],
}


def _mutate_onnx(rng, contents):
    model = onnx.load_from_string(contents)
    inner = [a.g for node in model.graph.node for a in node.attribute if a.HasField("g")]
    graph = rng.choice([model.graph, *inner])
    node = rng.choice(graph.node)
    names = [name for node in graph.node for name in [*node.input, *node.output]]
    tensor = rng.choice([t for t in graph.initializer if t.name in names] or [onnx.TensorProto()])
    match rng.randrange(13):
        case 0 | 1:
            array = onnx.numpy_helper.to_array(tensor)
            values = np.array(_edited(rng, array.ravel().tolist())).astype(array.dtype)
            values = values.reshape(array.shape) if values.size == array.size else values
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
        case 2:
            array = onnx.numpy_helper.to_array(tensor)
            shape = [min(size, 17) for size in _edited(rng, array.shape or [1])][:5]
            dtype = rng.choice([array.dtype] * 9 + ["f2", "f8", "i1", "i4", "i8", "u8", "?", "c8"])
            array = np.resize(array, shape).astype(dtype)
            tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
        case 3 | 4:
            _mutate_message(rng, rng.choice(graph.input).type)
        case 5 | 6:
            _mutate_message(rng, rng.choice([a for node in graph.node for a in node.attribute]))
        case 7:
            name, value = rng.choice(list(_ATTRIBUTES.items()))
            value = (_edited if isinstance(value, list) else _changed)(rng, value)
            node.attribute.append(onnx.helper.make_attribute(name, value))
        case 8:
            edges = rng.choice([node.input, node.input, node.output])
            at = rng.randint(0, len(edges))
            edges[:] = [*edges[:at], rng.choice([*names, ""]), *edges[at + 1 :]]
        case 9:
            model.opset_import[0].version = rng.randint(6, 25)
        case 10:
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=rng.choice([*_TEXTS, ".", "case.onnx"]))
            tensor.external_data.add(key="offset", value=str(_changed(rng, 0)))
        case _:
            _mutate_message(rng, rng.choice([model, graph, node, node, tensor]))
    return model.SerializeToString()


def mutated_bytes(rng, contents):
    at = rng.randrange(len(contents))
    match rng.randrange(6):
        case 0:
            return contents[:at]
        case 1 | 2:
            at -= at % 4
            word = (_changed(rng, 0) % 2**32).to_bytes(4, "little")
            return contents[:at] + word + contents[at + 4 :]
        case _:
            return (
                contents[:at] + bytes([contents[at] ^ 1 << rng.randrange(8)]) + contents[at + 1 :]
            )


def mutated(rng, contents):
    """`contents` after a few changes."""
    by_field = _mutate_tflite if contents[4:8] == b"TFL3" else _mutate_onnx
    mutate = mutated_bytes if rng.random() < 0.2 else by_field
    changes = rng.choice([1, 1, 1, 2, 2, 3, 5])
    for _ in range(4 * changes):
        # A change that this model has no place for, or that the format cannot store, is skipped.
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            contents, changes = mutate(rng, contents), changes - 1
        if not changes:
            break
    return contents
