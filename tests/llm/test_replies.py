import llguidance
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from srframe.expr import WIDE_OPERATORS, parse
from srframe.llm import Rejected, read_formula, read_json
from srframe.llm.grammar import equation_grammar

NAMES = ["x", "t"]
FORMULA = "c0*exp(-x) + c1*t**2"


@pytest.mark.parametrize(
    "reply",
    [
        FORMULA,
        f"y = {FORMULA}",
        f"f(x, t) = {FORMULA}.",
        f"**y = {FORMULA}**",
        f"The old one was\ny = c0*x\nI propose:\ny = {FORMULA}\nIt decays with x.",
        f"Here it is:\n```python\ny = {FORMULA}  # decay\n```\nwhere c0 = 1 and x = time.",
        f"I suggest `{FORMULA}`, since `x` decays.",
        f"Equation: {FORMULA}",
        f"y = {FORMULA}, where c0 = the amplitude",
        f'Sure! {{"reason": "a = b", "formula": "y = {FORMULA}"}}',
        "$y = c0*exp(-x) + c1*t^2$",
        "y = c0*exp(-x)\n    + c1*t**2",
        "```\ndef f(x, t, params):\n    return params[0]*np.exp(-x) + params[1]*t**2\n```",
        f"y = {FORMULA}\nwhere\n- c0 = amplitude\n- t = x",
        r"y = c_0 e^{-x} + c_1 t^2, \quad \text{where } c_0 > 0",
        "y = c_0*exp(-x) + C1*t**2",
        "y = c₀·exp(−x) + c₁t²",
        "c0*np.exp(-x) + c1*np.power(t, 2)",
        "np.multiply(c0, np.exp(-x)) + c1*pow(t, 2)",
        r"$y = c_0 e^{-x} + c_{1} t^{2}$",
        r"So \( y = c_0 \cdot \exp\left(-x\right) + c_1t^2 \), where \( c_0 \) is the amplitude.",
        "The law is\n\\[\n\\boxed{y = c_0\\,\\mathrm{e}^{-x}\n"
        " + c_1 \\times t^2}\n\\]\nas $x$ decays.",
        "\\begin{equation}\ny(x, t) \\approx c_0 \\exp(-x) + c_1 t^2\n\\end{equation}",
        'def f(x, t, p):\n    """Decay."""\n    a = p[0]*np.exp(-x)\n'
        "    b = p[1]*t**2\n    return a + b\nDone.",
        "```python\nimport numpy as np\n\ndef f(x: np.ndarray, t, params) -> float:\n"
        "    a, b = params\n\n"
        "    y = a*np.exp(-x)  # decay\n    y += b*t**2\n"
        "    return y\n\nprint(f(1, 2, [3, 4]))\n```",
        "def f(\n    x, t, a, b\n):\n    x = -x\n    return (a*math.exp(x)\n            + b*t**2)",
        "def f(X, c0, c1):\n    x = X[:, 0]\n    t = X[:, 1]\n    return c0*exp(-x) + c1*t**2",
        "decay = c0*exp(-x)\ngrowth = c1*t**2\ny = decay + growth",
        "    decay = params[0]*np.exp(-x)\n    return decay + params[1]*t**2",
        "y = c0*exp(-x)\ny += c1*t**2",
        "y = c0*u + c1*w, where u = exp(-x) and w = t**2",
        "y = c0*u + c1*t**2\nwhere\n  u = exp(-x)\n  c0 = the amplitude",
    ],
)
def test_a_formula_is_found_however_it_is_wrapped(reply):
    assert read_formula(reply, NAMES) == parse(FORMULA, NAMES)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r"\frac{c_0 x_1}{c_1 + \sqrt{x_1}}", "c0*x1/(c1 + sqrt(x1))"),
        (r"\dfrac{1}{2}\theta^2 \text{air\_time}", "1/2*θ**2*air_time"),
        (r"c_0 \sin^2 2\theta + \ln\left|x_{1}\right|", "c0*sin(2*θ)**2 + log(abs(x1))"),
        (r"\sqrt[3]{x_1} / \log_{10}(\theta)", "x1**(1/3)/log10(θ)"),
        (r"2\pi (x_1 + 1)^{-c_0} e^{-\frac{\theta}{c_1}}", "2*pi*(x1 + 1)**(-c0)*exp(-(θ/c1))"),
        ("c0 √x₁ θ⁻¹", "c0*sqrt(x1)*θ**-1"),
        ("np.divide(x1, np.power(θ + 1, -c0))**2", "(x1/(θ + 1)**-c0)**2"),
    ],
)
def test_other_notations_mean_the_same(written, meant):
    names = ["x1", "θ", "air_time"]
    assert read_formula(f"y = {written}", names) == parse(meant, names)


@pytest.mark.parametrize("formula", ["-x + t", "- x + t", "2. * x", "x -\n c0*t"])
def test_signs_and_numbers_are_not_taken_for_bullets(formula):
    assert read_formula(formula, NAMES) == parse(formula, NAMES)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("", "empty"),
        ("I am sorry, I cannot tell.", "no formula"),
        ("y = c0*z", "unknown name"),
        ("y = c0*z\nThe input is `x`", "unknown name"),
        ("y = bessel(x)", "unknown function"),
        ("y = c0", "no variable"),
        ("def f(x):\n    y = c0*x\n    if x > 1:\n        y = x**2\n    return y", "code"),
        ("def f(x):\n    y = c0*x\n    return bessel(y)", "unknown function"),
        ("u = c0*x\ny = bessel(u)", "unknown function"),
        ("y = c0*x(t)", "unknown function"),
        ("y = c0*x2", "unknown name"),
        ("u = x\n" + "u = u*u\n" * 60, "too large"),
        ("(" * 3000 + "x" + ")" * 3000, "too deep"),
        ("[" * 3000, "no formula"),
        ("9**9**9**9", "not finite"),
        (" + ".join(["x"] * 250), "too large"),
        ("x*" * 40_000, "too large"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_replies_are_rejected_with_a_reason(reply, reason):
    with pytest.raises(Rejected) as rejection:
        read_formula(reply, NAMES)
    assert rejection.value.reason == reason


def test_code_in_a_reply_does_not_run(tmp_path):
    marker = tmp_path / "ran"
    with pytest.raises(Rejected) as rejection:
        read_formula(f"__import__('pathlib').Path({str(marker)!r}).touch()", NAMES)
    assert rejection.value.reason == "code"
    assert not marker.exists()


def test_a_cut_off_reply_keeps_its_complete_terms():
    assert read_formula(f"y = {FORMULA} - c2*sin(x + c", NAMES, True) == parse(FORMULA, NAMES)


def test_json_is_found_among_prose():
    assert read_json('Use {braces}:\n```json\n{"a": [1]}\n```') == {"a": [1]}
    with pytest.raises(Rejected):
        read_json("{" * 3000)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text('xtc019eu_|²=+-*/^()[]{}`$"\\:#., \n\0', max_size=30), st.booleans())
def test_any_text_gives_a_formula_or_a_rejection(text, cut_off):
    try:
        assert read_formula(text, NAMES, cut_off).variables <= set(NAMES)
    except Rejected as rejection:
        assert rejection.reason


@pytest.mark.parametrize("operators", [WIDE_OPERATORS, ("add", "mul"), ("mul", "exp")])
def test_all_that_the_grammar_allows_parses(operators):
    tokenizer, rng = llguidance.LLTokenizer("byte"), np.random.default_rng(0)
    grammar = llguidance.grammar_from("gbnf", equation_grammar("y", ["x", "θ"], operators, 3))
    used, parsed = set(), 0
    for _ in range(60):
        matcher, text = llguidance.LLMatcher(tokenizer, grammar), bytearray()
        while not matcher.is_stopped() and not (matcher.is_accepting() and len(text) > 30):
            allowed = np.flatnonzero(np.frombuffer(matcher.compute_logit_bias(), np.uint8)[:256])
            text.append(rng.choice(allowed))
            assert matcher.consume_token(text[-1])
        try:
            used |= read_formula(text.decode(), ["x", "θ"]).operators
            parsed += 1
        except Rejected as rejection:
            assert rejection.reason in ("not finite", "no variable", "too large"), text
    assert parsed >= 10
    assert used <= {*operators, "neg"}


def test_a_reply_cut_inside_its_first_term_is_counted_as_cut_off():
    with pytest.raises(Rejected) as rejection:
        read_formula("y = c0*(x + exp(", ["x"], cut_off=True)
    assert rejection.value.reason == "cut off"
