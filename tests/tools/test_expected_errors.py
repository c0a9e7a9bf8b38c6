from pathlib import Path

import pytest

FLAGS = "--verify-diagnostics", "--split-input-file"
WRONG = "%y = q.neg %x : (tensor<4xf32>) -> tensor<4xi8>"
RIGHT = "%y = q.cast %x : (tensor<4xf32>) -> tensor<4xi8>"


def function(*lines):
    head = "func.func @main(%x: tensor<4xf32>) -> tensor<4xi8> {"
    return "\n".join([head, *lines, "func.return %y : tensor<4xi8>", "}\n"])


@pytest.mark.parametrize(
    "lines",
    [
        ["// expected-error @+1 {{must be equal}}", WRONG],
        ["// expected-error@+2{{f32 and i8}}", "", WRONG],
        ["// expected-error @below {{must be equal}}", WRONG],
        [WRONG, "// expected-error @above {{must be equal}}"],
        [WRONG, "// expected-error @-1 {{must be equal}}"],
        [WRONG + " // expected-error {{must be equal}}"],
        ["// expected-error-re @+1 {{types {{f[0-9]{2}}} and {{.*}} must}}", WRONG],
        ["// expected-error @+1 {{xpected}}", "%y = q.neg %x ?"],
    ],
)
def test_an_expected_error_passes(qopt, lines):
    source = "// -----\n".join([function(RIGHT), function(*lines), function(RIGHT)])
    for text in (source, "\ufeff" + source.replace("\n", "\r\n")):
        outcome = qopt(*FLAGS, stdin=text)
        assert (outcome.text.count("q.cast"), outcome.err) == (2, "")


@pytest.mark.parametrize(
    ("lines", "messages"),
    [
        (["// expected-error @+1 {{equal}}", RIGHT], [':2: expected error "equal" was not']),
        (["// expected-error @+1 {{other}}", WRONG], [":3:1: unexpected error", ":2: expected"]),
        (["// expected-error @+2 {{equal}}", WRONG], [":3:1: unexpected error", ":2: expected"]),
        (["// expected-error @+1 {{f.2}}", WRONG], [":3:1: unexpected error", ":2: expected"]),
        (["// expected-note @+1 {{equal}}", WRONG], [":3:1: unexpected", ":2: expected note"]),
        ([WRONG, "}", "// -----", "// expected-error {{x}}"], ["unexpected"] * 2 + ["expected"]),
    ],
)
def test_a_surprise_fails_and_is_located(qopt, lines, messages):
    status, out, err = qopt(*FLAGS, "-o", "out", stdin=function(*lines))
    assert (status, out, Path("out").exists()) == (1, "", False)
    for line, message in zip(err.splitlines(), messages, strict=True):
        assert message in line


def test_the_error_of_a_pass_can_be_expected(qopt):
    source = function("// expected-error {{no such file}}", RIGHT)
    assert qopt(*FLAGS, "-p", 'apply-pdl{pdl-file="none"}', stdin=source).status == 0
    assert qopt(*FLAGS, "-p", "cse", stdin=source).status == 1


@pytest.mark.parametrize("comment", ["expected-error @next {{x}}", "expected-error-re {{{{(}}}}"])
def test_a_malformed_expectation_is_refused(qopt, comment):
    assert "<stdin>:2: " in qopt(*FLAGS, stdin=function(f"// {comment}", RIGHT)).message


def test_comments_mean_nothing_without_the_flag(qopt):
    assert "must be equal" in qopt(stdin=function(WRONG + " // expected-error {{equal}}")).message
