"""What docs/compatibility.md promises: later versions add to these lists, but remove nothing."""

import dataclasses
import functools
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import qdialect as qd
from qdialect import lowering, ops, passes
from qdialect.dialect import BUILT_IN_OPS, BUILT_IN_PROFILES, Quant, q_dialect
from qdialect.ir.rounding import ROUNDINGS
from qdialect.ops.products import ProductOp
from qdialect.passes.rules import Rule, apply_rules
from qdialect.profiles.fixed_point import multiplier_and_shift
from qdialect.tools import qdiff, qopt, qrun

ADVICE = "Adding to the public API is fine. Removing, renaming or changing any of it is not."

NAMES = {
    "qd": (
        "ArithmeticOp Codes CompiledFunction Error Grid IODataType Profile Report Tensor "
        "TensorInfo build compile control diff evaluate load parse q quantize quantized "
        "register_op register_pass register_profile register_rounding run_passes tensor to_text "
        "trace Equivalence equivalent costs accumulators save Accumulator QFunctions new_context"
    ),
    "qd.q": (
        "Scaled abs add apply argmax average_pool bitcast broadcast cast check_scale clamp "
        "compare concatenate constant conv dequantize div exp fma fully_connected hard_swish "
        "leading_zeros leaky_relu matmul max max_pool mean min mul neg pad quantize recip "
        "reduce_max reduce_min reduce_sum relu requant reshape round rsqrt select sigmoid slice "
        "softmax sqrt storage_cast sub table tanh transpose ceil cos elu erf floor gelu "
        "l2_normalize layer_norm log log_softmax pow prelu resize_bilinear sin squared_difference"
    ),
    "qd.control": "cond for_loop while_loop",
    "qd.ops": (
        "ArithmeticOp BinaryOp ElementsAttr ElementwiseOp FusedOp NodeAttr ProfileAttr ProfiledOp "
        "QOp QuantizedType RoundingAttr TensorOp UnaryOp YieldOp AddOp RecipOp RequantOp "
        "AccumulatorAttr"
    ),
    "roundings": "floor toward_zero half_up half_away half_even double",
    "profiles": "onnx litert tflite-micro onnxruntime xnnpack tract",
    "ops": (
        "q.requant q.weighted_sum q.constant q.storage_cast q.quantize q.dequantize q.check_scale"
        " q.bitcast q.cast q.add q.sub q.mul q.div q.min q.max q.clamp q.neg q.abs q.sqrt q.recip"
        " q.rsqrt q.round q.relu q.leaky_relu q.hard_swish q.exp q.sigmoid q.tanh q.compare "
        "q.select q.and q.or q.xor q.shift_left q.shift_right q.leading_zeros q.fma q.table "
        "q.reshape q.transpose q.broadcast q.slice q.pad q.concatenate q.reduce_min q.reduce_max "
        "q.reduce_sum q.mean q.argmax q.softmax q.windows q.average_pool q.max_pool q.conv "
        "q.matmul q.fully_connected q.fused q.yield q.gather q.scatter q.size "
        "quant.qcast quant.dcast quant.scast q.random_bits "
        "q.iota q.reshape_to q.broadcast_to q.ceil q.cos q.elu "
        "q.erf q.floor q.gelu q.l2_normalize q.layer_norm q.log q.log_softmax q.pow q.prelu "
        "q.resize_bilinear q.sin q.squared_difference q.lstm_gate q.lstm_cell q.lstm_output "
        "q.attention q.block_matmul"
    ),
    "passes": (
        "q-boundary q-declutter q-quantize q-legalize q-strength-reduce q-tabulate q-fuse "
        "q-to-vector q-to-llvm q-prepare-products q-to-kernels qk-choose-kernels qk-pack-weights "
        "qk-plan-arena q-inline q-blocks q-attention tosa-to-q q-to-tosa"
    ),
    "q-boundary": "input output",
    "q-declutter": "relaxed",
    "q-quantize": (
        "ranges activation_bits weight_bits per_channel keep_float profile input_type output_type "
        "calibration method percentile protect activations symmetric_activations symmetric_weights "
        "block_size power_of_two weight_rounding correct_bias layers"
    ),
    "q-strength-reduce": "report fma wide",
    "q-prepare-products": "cpu triple",
    "q-to-kernels": "cpu triple",
    "qk-choose-kernels": "cpu triple kernel tile lanes",
    "qk-pack-weights": "cpu triple",
    "qk-plan-arena": "cpu triple ports",
    "q-to-vector": "cpu triple naive",
    "q-to-llvm": "cpu triple",
    "qopt": (
        "-h --help -v --version --profile --raw --shape --cpu --load -p --passes -t -o "
        "--output-file --header --name -f --frontend --target --elide --cost --accumulator-bits "
        "--check-passes --split-input-file --parsing-diagnostics --verify-diagnostics "
        "--print-op-generic --print-debuginfo --print-between-passes --time-passes "
        "--disable-verify --allow-unregistered-dialect --traceback --print-pipeline "
        "--require-proof --proof-timeout --inputs --outputs --json --observe --random --mean "
        "--std --output --io-in-arena --optimize --float-abi --fpu --max-flash --max-ram "
        "--max-stack"
    ),
    "qrun": (
        "-h --help -v --version --profile --raw --shape --cpu --load --random --check --bench "
        "--no-cache --threads -o --output-file --dump --dump-hex --calibrate --method "
        "--percentile --activation-bits --traceback --reference --inputs --outputs --mean --std "
        "--top --labels --operands --layer --all-sets --output"
    ),
    "qdiff": (
        "-h --help -v --version --profile --raw --shape --cpu --load --against --random --json "
        "--html --traceback --inputs --outputs --mean --std --runtime"
    ),
}

MEMBERS = {
    "qd.CompiledFunction": "inputs outputs arena_bytes reset clone",
    "qd.TensorInfo": "name shape dtype io_type scale zero_point",
    "qd.Tensor": (
        "shape element dtype constant to __getitem__ __add__ __sub__ __mul__ __truediv__ "
        "__matmul__ __neg__ __abs__ __and__ __or__ __xor__ __lshift__ __rshift__"
    ),
    "qd.Equivalence": "verdict reason counterexample earlier_calls",
    "qd.Report": "equal first layers merge to_dict",
    "qd.Grid": "scale zero_point dtype bits limits requant round limit",
    "qd.Codes": "codes centered real",
    "qd.ArithmeticOp": "formula",
}

IO_TYPES = {
    "IO_DATA_TYPE_UNKNOWN": 0,
    "UNKNOWN": 0,
    "FLOAT": 1,
    "QUANTIZED_UINT8": 2,
    "INT32": 3,
    "INT64": 4,
    "STRING": 5,
    "QUANTIZED_INT16": 6,
    "BOOL": 7,
    "COMPLEX64": 8,
    "QUANTIZED_INT8": 9,
    "FLOAT16": 10,
}

SIGNATURES = {
    "qd.control.cond": "predicate, then, otherwise",
    "qd.control.for_loop": "count, body, *carried",
    "qd.control.while_loop": "condition, body, *carried",
    "qd.build": "function, *input_types, state=()",
    "qd.compile": (
        "module, *, threads=1, cpu='host', input_type=None, output_type=None, cache=True, "
        "reference=None"
    ),
    "qd.diff": "module, inputs=None, *, against, profile=None, executor=None, batch_size=32",
    "qd.costs": "module",
    "qd.accumulators": "module, inputs=()",
    "qd.equivalent": "a, b, *, timeout=120",
    "qd.evaluate": "module, *inputs, state=None",
    "qd.load": (
        "path, *, profile=None, shapes=None, raw=False, inputs=None, outputs=None,"
        " share_cache=False"
    ),
    "qd.new_context": "",
    "qd.parse": "source, *, filename='<text>'",
    "qd.quantize": (
        "module, calibration, *, method='least-error', percentile=99.999, activation_bits=8, "
        "weight_bits=8, per_channel=True, keep_float=(), profile=None, input_type=None, "
        "output_type=None, executor=None, report=None, protect=True, activations='static', "
        "symmetric_activations=None, symmetric_weights=True, block_size=None, power_of_two=False, "
        "weight_rounding='nearest', correct_bias=False, layers=None"
    ),
    "qd.quantized": (
        "storage, scale, zero_point=0, *, axis=None, blocks=None, limits=None, expressed='float32'"
    ),
    "qd.register_op": "op_class",
    "qd.register_pass": "pass_class",
    "qd.register_profile": "name, *, inherits=None, parameters=None",
    "qd.Accumulator": "bits, overflow='saturate', every=1, spill=None",
    "qd.register_rounding": "rounding",
    "qd.run_passes": "module, passes",
    "qd.save": "module, path",
    "qd.tensor": "shape, element",
    "qd.to_text": "module, *, elide_above=None, generic=False, debuginfo=False",
    "qd.trace": "module, *inputs, state=None",
    "qd.q.abs": "*inputs, to=None, profile=None",
    "qd.q.add": "*inputs, to=None, profile=None",
    "qd.q.apply": "name, *inputs, to=None, **properties",
    "qd.q.argmax": "x, axis=-1, *, keep_axes=False, to=None",
    "qd.q.average_pool": (
        "x, window, *, strides=None, padding=None, count_padding=False, to=None, profile=None"
    ),
    "qd.q.attention": "query, key, value, counts=None, *, bias=None, scale=None",
    "qd.q.block_matmul": "x, weights, scales, zero_points=None, *, bits=4, input_bits=None",
    "qd.q.bitcast": "x, to",
    "qd.q.broadcast": "x, shape",
    "qd.q.cast": "x, to, *, rounding=None, zero_point=None",
    "qd.q.check_scale": "*inputs, to=None, profile=None",
    "qd.q.clamp": "x, low=None, high=None, *, to=None, profile=None",
    "qd.q.compare": "a, predicate, b",
    "qd.q.concatenate": "inputs, axis=0",
    "qd.q.constant": "values, element=None",
    "qd.q.conv": (
        "x, weights, bias=None, *, strides=None, dilations=None, padding=None, groups=1, to=None,"
        " profile=None"
    ),
    "qd.q.dequantize": "*inputs, to=None, profile=None",
    "qd.q.div": "*inputs, to=None, profile=None",
    "qd.q.exp": "*inputs, to=None, profile=None",
    "qd.q.fma": "*inputs, to=None, profile=None",
    "qd.q.fully_connected": "*inputs, to=None, profile=None",
    "qd.q.gather": "x, indices, axis=0, batch_axes=0",
    "qd.q.scatter": "x, indices, updates, axis=0, batch_axes=0",
    "qd.q.size": "x, axis",
    "qd.q.hard_swish": "*inputs, to=None, profile=None",
    "qd.q.leading_zeros": "*inputs, to=None, profile=None",
    "qd.q.leaky_relu": "x, alpha, *, to=None, profile=None",
    "qd.q.matmul": "*inputs, to=None, profile=None",
    "qd.q.max": "*inputs, to=None, profile=None",
    "qd.q.max_pool": (
        "x, window, *, strides=None, dilations=None, padding=None, to=None, profile=None"
    ),
    "qd.q.mean": "x, axes=None, *, keep_axes=False, to=None, profile=None",
    "qd.q.min": "*inputs, to=None, profile=None",
    "qd.q.mul": "*inputs, to=None, profile=None",
    "qd.q.neg": "*inputs, to=None, profile=None",
    "qd.q.pad": "x, before, after, fill=None",
    "qd.q.quantize": "x, to, *, profile=None",
    "qd.q.recip": "*inputs, to=None, profile=None",
    "qd.q.reduce_max": "x, axes=None, *, keep_axes=False",
    "qd.q.reduce_min": "x, axes=None, *, keep_axes=False",
    "qd.q.reduce_sum": "x, axes=None, *, keep_axes=False, to=None",
    "qd.q.relu": "*inputs, to=None, profile=None",
    "qd.q.requant": "x, multiplier, shift, *, rounding='floor', zero_point=0, axis=None, to=None",
    "qd.q.reshape": "x, shape",
    "qd.q.random_bits": "like, seed",
    "qd.q.stochastic_cast": "x, to, seed",
    "qd.q.stochastic_requant": "x, multiplier, shift, seed, *, zero_point=0, to=None",
    "qd.q.round": "*inputs, to=None, profile=None",
    "qd.q.rsqrt": "*inputs, to=None, profile=None",
    "qd.q.select": "condition, a, b",
    "qd.q.sigmoid": "*inputs, to=None, profile=None",
    "qd.q.slice": "x, parts",
    "qd.q.softmax": "x, axis=-1, *, beta=1.0, to=None, profile=None",
    "qd.q.sqrt": "*inputs, to=None, profile=None",
    "qd.q.storage_cast": "x, to=None",
    "qd.q.sub": "*inputs, to=None, profile=None",
    "qd.q.table": "x, entries",
    "qd.q.tanh": "*inputs, to=None, profile=None",
    "qd.q.transpose": "x, permutation=None",
    "qd.q.ceil": "*inputs, to=None, profile=None",
    "qd.q.cos": "*inputs, to=None, profile=None",
    "qd.q.elu": "x, alpha=1.0, *, to=None, profile=None",
    "qd.q.erf": "*inputs, to=None, profile=None",
    "qd.q.floor": "*inputs, to=None, profile=None",
    "qd.q.gelu": "x, *, approximate=False, to=None, profile=None",
    "qd.q.l2_normalize": "x, axis=-1, *, epsilon=0.0, to=None, profile=None",
    "qd.q.layer_norm": "x, axis=-1, *, epsilon=1e-5, to=None, profile=None",
    "qd.q.log": "*inputs, to=None, profile=None",
    "qd.q.log_softmax": "x, axis=-1, *, to=None, profile=None",
    "qd.q.pow": "*inputs, to=None, profile=None",
    "qd.q.prelu": "*inputs, to=None, profile=None",
    "qd.q.resize_bilinear": "x, size, *, alignment='asymmetric', to=None, profile=None",
    "qd.q.sin": "*inputs, to=None, profile=None",
    "qd.q.squared_difference": "*inputs, to=None, profile=None",
    "qd.q.Scaled": "codes, scale, zero_point=None",
    "qd.CompiledFunction.__call__": "self, *inputs, out=None",
    "qd.Tensor.to": "self, dtype",
    "qd.Report.merge": "self, later",
    "qd.IODataType.of": "type",
    "qd.IODataType.element": "self, scale=None, zero_point=0",
    "qd.Profile.recipe": "self, *op_names",
    "qd.Grid.requant": "self, x, multiplier, shift, rounding, *, seed=None",
    "qd.Grid.round": "self, steps, rounding, *, seed=None",
    "qd.Grid.limit": "self, codes",
    "qd.Codes.centered": "self, dtype=None",
    "qd.Codes.real": "self",
    "ProductOp.accumulate": "self, x, w, bias=None, *, accumulator=None, centered=True",
    "ProductOp.channel_scales": "self, w",
    "Rule.rewrite": "self, op, rewriter",
    "apply_rules": "module, rules",
    "multiplier_and_shift": "ratio",
}


def parameters(function):
    return [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]


def members(owner):
    fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
    return {*dir(owner), *inspect.get_annotations(owner), *(field.name for field in fields)}


def resolve(name):
    found = {"qd": qd, "ProductOp": ProductOp, "Rule": Rule}
    found |= {"apply_rules": apply_rules, "multiplier_and_shift": multiplier_and_shift}
    first, *rest = name.split(".")
    return functools.reduce(getattr, rest, found[first])


def names():
    """Every name there is today, by what it belongs to."""
    found = {
        "qd": qd.__all__,
        "qd.q": qd.q.__all__,
        "qd.ops": ops.__all__,
        "qd.control": qd.control.__all__,
    }
    found |= {"roundings": ROUNDINGS, "profiles": BUILT_IN_PROFILES}
    found["ops"] = [op.name for op in (*q_dialect().operations, *Quant.operations)]
    found["passes"] = {**passes.PASSES, **lowering.PASSES}
    for name, load in found["passes"].items():
        found[name] = [field.name for field in dataclasses.fields(load())]
    for tool in (qopt, qrun, qdiff):
        parser = tool._parser()
        found[parser.prog] = [flag for action in parser._actions for flag in action.option_strings]
    return found


def test_no_name_is_gone():
    found = names() | {owner: members(resolve(owner)) for owner in MEMBERS}
    gone = [
        f"{owner}: {name}"
        for owner, pinned in (NAMES | MEMBERS).items()
        for name in pinned.split()
        if name not in found.get(owner, ())
    ]
    assert not gone, ADVICE


def test_io_types_keep_their_codes():
    assert {name: qd.IODataType[name] for name in IO_TYPES} == IO_TYPES, ADVICE


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_function_takes_what_it_took(name):
    assert_takes(resolve(name), SIGNATURES[name])


def assert_takes(function, pinned):
    old, new = parameters(eval(f"lambda {pinned}: None")), parameters(function)
    assert set(map(str, old)) <= set(map(str, new)), ADVICE
    for parameter in new:
        is_optional = parameter.default is not parameter.empty or "*" in str(parameter)
        assert parameter in old or is_optional, ADVICE
    before, now = ([p for p in ps if p.kind < p.KEYWORD_ONLY] for ps in (old, new))
    assert now[: len(before)] == before, ADVICE


def op_line(op):
    """An op's constructor, and then its operands and properties, as public_ops.txt has them."""
    definition = op.get_irdl_definition()
    fields = [*dict(definition.operands), *definition.properties]
    signature = inspect.Signature(parameters(op.__init__)[1:])
    return f"{op.__name__}{signature}: {' '.join(fields)}".strip()


def test_op_classes_keep_their_constructors_and_operands():
    lines = Path(__file__).with_name("public_ops.txt").read_text().splitlines()
    pinned = {line.partition("(")[0]: line.partition("(")[2].split("):") for line in lines}
    for name, (signature, fields) in pinned.items():
        op = getattr(ops, name)
        assert_takes(op.__init__, f"self, {signature}")
        assert set(fields.split()) <= set(op_line(op).split()), ADVICE
    new = [op_line(op) for op in BUILT_IN_OPS if op.__name__ not in pinned]
    assert not new, "add these lines to public_ops.txt"


def test_every_name_is_pinned():
    pinned = {owner: set(listed.split()) for owner, listed in NAMES.items()}
    pinned["qd.ops"] |= {op.__name__ for op in BUILT_IN_OPS}
    pinned["qd.q"] |= {name.removeprefix("qd.q.") for name in SIGNATURES}
    found = names()
    # Other tests register ops, roundings and passes of their own.
    owners = {*found} - {"ops", "roundings", "passes", *found["passes"]} | pinned["passes"]
    new = [f"{o}: {name}" for o in owners for name in found[o] if name not in pinned.get(o, ())]
    assert not new, f"pin these in NAMES: {new}"


def test_every_exported_function_is_pinned():
    for module in ("qd", "qd.q", "qd.control"):
        for name in resolve(module).__all__:
            if inspect.isfunction(resolve(f"{module}.{name}")):
                assert f"{module}.{name}" in SIGNATURES, "pin the new function's parameters here"


def test_importing_the_package_loads_no_compiler():
    script = "import sys, qdialect; qdialect.build; sys.exit('llvmlite.binding' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_manual_lists_every_name():
    page = (Path(__file__).parents[1] / "docs/api.md").read_text()
    assert [name for name in qd.__all__ if f"`qd.{name}" not in page] == []
