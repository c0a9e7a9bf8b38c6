"""`qopt`: reads a program, runs passes on it and prints it as MLIR, LLVM IR or machine code."""

import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qdialect import api, text
from qdialect.files import read_bytes
from qdialect.ir import program
from qdialect.ir.errors import Error, printable
from qdialect.lowering.pass_manager import apply_pass, parse_passes, verify_after
from qdialect.tools.common import cli, extensions, inputs
from qdialect.tools.qopt import c_output, expectations

_SEPARATOR = "// -----"
_DIFFERS = 1
_LOWERED_DIALECTS = ("qk", "qv", "vector", "memref", "llvm")
_OUTPUTS = ("mlir", "llvm", "asm", "obj", "header")
_MODELS = ("onnx", "tflite")
_OUTPUT_BY_SUFFIX = {".ll": "llvm", ".s": "asm", ".o": "obj", ".obj": "obj", ".h": "header"}

_FLAGS = {
    "--cost": "print each op's multiply-adds, divisions and bytes",
    "--accumulator-bits": "print the range and the bits that each integer sum can need",
    "--json": "print those two analyses as one JSON object",
    "--check-passes": "try to prove that each pass keeps the bits, and fail if one does not",
    "--require-proof": "as --check-passes, but also fail if a pass is only sampled",
    "--split-input-file": f"treat the parts between '{_SEPARATOR}' lines as separate programs",
    "--parsing-diagnostics": "print a syntax error as output, and go on",
    "--verify-diagnostics": "check expected-error comments, or else print such errors as output",
    "--print-op-generic": "print ops in MLIR's generic form",
    "--print-debuginfo": "print the location of each op",
    "--print-between-passes": "print the program after each pass, under the name of the pass",
    "--print-pipeline": "print the passes that a compile runs, as a list for -p, and stop",
    "--time-passes": "report the time of each pass on standard error",
    "--disable-verify": "do not verify the input or the result of a pass",
    "--allow-unregistered-dialect": "accept unknown ops in the generic form",
}


def _parser() -> cli.Parser:
    parser = cli.Parser("qopt", "Runs passes on a program, and prints or compiles it.")
    add = parser.add_argument
    add("file", nargs="?", default="-", help=".mlir, .tflite or .onnx (default: standard input)")
    add("-p", "--passes", default="", help="a pipeline, such as q-quantize,q-legalize")
    add("-t", dest="emit", choices=_OUTPUTS, help="the kind of output (default: mlir)")
    add(*cli.OUTPUT_FLAGS, metavar="OUT", help="text, or a .onnx or .tflite model")
    c_output.add_arguments(parser)
    add("-f", "--frontend", choices=api.FORMATS, help="the input's format (default: by its suffix)")
    add("--target", dest="triple", metavar="TRIPLE", help="LLVM's triple (default: the host's)")
    add("--elide", type=cli.at_least(0), metavar="N", help="cut constants of over N elements")
    add(
        "--proof-timeout",
        type=cli.at_least(0),
        default=api.PROOF_TIMEOUT,
        metavar="SECONDS",
        help="how long to search for the proof of one pass (default: %(default)s)",
    )
    add(
        "--observe",
        action="extend",
        nargs="+",
        default=[],
        metavar="INPUT",
        help=f"with --accumulator-bits, also measure the sums on {inputs.FILES}",
    )
    inputs.add_arguments(parser)
    for flag, help in _FLAGS.items():
        add(flag, action="store_true", help=help)
    return parser


class _Driver:
    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.differs = False
        self.is_surprised = False
        """Whether an error differed from what the file's comments expect."""
        self.other_files: dict[str, bytes] = {}
        self.machine = {k: v for k in ("cpu", "triple") if (v := getattr(options, k)) is not None}
        if self.machine:
            from qdialect.lowering.targets import find_target

            find_target(**self.machine)  # a wrong name is a mistake even if no pass looks at it
        self.passes = parse_passes(options.passes, self.machine)
        self.context = api.new_context()
        self.context.allow_unregistered = options.allow_unregistered_dialect

    def run(self) -> bytes:
        options = self.options
        from_stdin = options.file == "-"
        format = options.frontend or ("mlir" if from_stdin else api.format_of(options.file))
        if format != "mlir":
            return self.process_or_diagnose(self.read_model(format), is_model=True)
        filename = "<stdin>" if from_stdin else options.file
        if options.cut_inputs or options.cut_outputs:
            raise Error(f"{filename}: only a .tflite or an .onnx file can be cut")
        data = cli.read_standard_input() if from_stdin else read_bytes(filename)
        source = text.decode(data, filename)
        parts = list(_split(source)) if options.split_input_file else [source]
        if options.emit == "obj" and len(parts) > 1:
            raise Error(f"{filename}: one object file cannot hold {len(parts)} separate programs")
        is_test = options.verify_diagnostics and expectations.has_expectations(source)
        process = self.test_text if is_test else self.process_text
        return f"{_SEPARATOR}\n".encode().join(process(part, filename) for part in parts)

    def read_model(self, format: str) -> ModuleOp:
        options = self.options

        def read(path: Path) -> ModuleOp:
            return api.read_model(path, format, **cli.reading_options(options))

        if options.file != "-":
            return read(Path(options.file))
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, f"stdin.{format}")).write_bytes(cli.read_standard_input())
            return read(copy)

    def process_text(self, source: str, filename: str) -> bytes:
        try:
            module = text.parse(self.context, source, filename, verified=False)
        except Error as error:
            return _diagnostic(error, expected=self.options.parsing_diagnostics)
        return self.process_or_diagnose(module, is_model=False)

    def test_text(self, source: str, filename: str) -> bytes:
        """Processes a text whose comments say which error it has to give."""
        expected = expectations.read_expectations(source, filename)
        failure = None
        try:
            module = text.parse(self.context, source, filename, verified=False)
            output = self.process(module, is_model=False)
        except Error as error:
            failure, output = error, _diagnostic(error, expected=True)
        for message in expectations.surprises(expected, failure, filename):
            self.is_surprised = True
            cli.tell(f"error: {message}")
        return output

    def process_or_diagnose(self, module: ModuleOp, *, is_model: bool) -> bytes:
        try:
            return self.process(module, is_model=is_model)
        except Error as error:
            return _diagnostic(error, expected=self.options.verify_diagnostics)

    def process(self, module: ModuleOp, *, is_model: bool) -> bytes:
        options = self.options
        is_lowered = any(op.dialect_name() in _LOWERED_DIALECTS for op in module.walk())
        try:
            if not options.disable_verify:
                program.verify(module)
            if not is_model:
                shapes = dict(options.shape)
                api.configure(module, profile=options.profile, shapes=shapes, raw=options.raw)
            self.run_passes(module)
            if self.differs:
                return b""
            if options.cost or options.accumulator_bits:
                if options.emit is None:
                    return self.analyze(module).encode()
                print(self.analyze(module), end="", file=sys.stderr)
            if options.emit in _MODELS:
                return api.to_model(module, options.emit)
            if options.emit not in (None, "mlir"):
                return self.to_code(module)
            # The last program follows the others on standard output, so it needs its name too.
            follows = options.print_between_passes and options.output_file in (None, "-")
            heading = _heading(self.passes[-1]) if follows and self.passes else b""
            return heading + self.to_mlir(module)
        except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
            # The verifiers of the later dialects miss much that their passes then rely on.
            if not is_lowered or extensions.blame(error):
                raise
            cause = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
            raise Error(f"the lowered code is malformed ({cause})") from None

    def run_passes(self, module: ModuleOp) -> None:
        options = self.options
        checker = None
        if options.check_passes:
            from qdialect.tools.qopt.pass_check import PassChecker

            checker = PassChecker(module, options.proof_timeout)
        for position, step in enumerate(self.passes, 1):
            start = time.perf_counter()
            apply_pass(step, self.context, module)
            if options.time_passes:
                seconds = time.perf_counter() - start
                print(f"Pass {step.name} took {seconds:.6f} seconds", file=sys.stderr)
            if not options.disable_verify:
                verify_after(step, module)
            if checker is not None:
                verdict = checker.check(step, module)
                self.differs |= not verdict.is_proved if options.require_proof else verdict.differs
                cli.tell(verdict.message)
            if options.print_between_passes and position < len(self.passes):
                cli.write(None, _heading(step) + self.to_mlir(module))

    def analyze(self, module: ModuleOp) -> str:
        from qdialect.tools.qopt import tables

        return tables.report(module, self.options)

    def to_mlir(self, module: ModuleOp) -> bytes:
        return text.to_text(
            module,
            elide_above=self.options.elide,
            generic=self.options.print_op_generic,
            debuginfo=self.options.print_debuginfo,
        ).encode()

    def to_code(self, module: ModuleOp) -> bytes:
        from qdialect.lowering.llvm import codegen
        from qdialect.lowering.targets import find_target

        target = find_target(**self.machine)
        if self.options.emit in ("obj", "header"):
            output, self.other_files = c_output.emit(module, target, self.options)
            return output
        emit = codegen.to_assembly if self.options.emit == "asm" else codegen.to_llvm_ir
        return emit(module, target).encode()


def _split(source: str) -> Iterator[str]:
    """The parts of `source`, each after enough blank lines to keep its line numbers."""
    lines = 0
    for part in source.split(_SEPARATOR):
        yield "\n" * lines + part
        lines += part.count("\n")


def _heading(step: ModulePass) -> bytes:
    return f"IR after {step.name}:\n".encode()


def _diagnostic(error: Error, *, expected: bool) -> bytes:
    if not expected:
        raise error
    return f"error: {printable(error)}\n".encode()


@cli.command
def main(arguments: cli.Arguments) -> int:
    options = _parser().parse_args(arguments)
    c_output.check_options(options)
    if (options.observe or options.random) and not options.accumulator_bits:
        raise Error("--observe and --random are for --accumulator-bits")
    if options.json and not (options.cost or options.accumulator_bits):
        raise Error("--json is for --cost and --accumulator-bits")
    options.check_passes |= options.require_proof
    if options.check_passes and not options.passes:
        raise Error("--check-passes needs passes to check; give -p")
    suffix = Path(options.output_file or "").suffix.lower()
    if suffix[1:] in _MODELS:
        as_text = (
            options.split_input_file or options.parsing_diagnostics or options.verify_diagnostics
        )
        if options.emit or as_text:
            raise Error(f"{options.output_file}: cannot write text or code under a model's name")
        options.emit = suffix[1:]
    if options.emit is None and suffix in _OUTPUT_BY_SUFFIX:
        cli.warn(f"{options.output_file} gets text; did you mean -t {_OUTPUT_BY_SUFFIX[suffix]}?")
    driver = _Driver(options)
    if options.print_pipeline:
        from qdialect.lowering.pipeline import default_pipeline

        print(
            ",".join(str(step.pipeline_pass_spec()) for step in default_pipeline(**driver.machine))
        )
        return 0
    output = driver.run()
    if driver.differs or driver.is_surprised:
        return _DIFFERS
    for path, data in (*driver.other_files.items(), (options.output_file, output)):
        cli.write(path, data)
    return 0
