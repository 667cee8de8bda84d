"""The signature parser and the shape solver, alone and under sanitizers."""

import keyword
import operator
import random
import re
import subprocess
from pathlib import Path

import pytest
from support import needs

pytestmark = [needs("g++"), pytest.mark.slow]


@pytest.fixture(scope="module")
def solve(link_with_core):
    program = link_with_core(Path(__file__).with_name("signature_check.cc"))

    def solve_all(ops):
        text = "".join("\t".join(fields) + "\n" for fields in ops).encode("latin-1")
        result = subprocess.run([program], input=text, capture_output=True, timeout=120)
        assert result.returncode == 0, result.stderr.decode()
        answers = result.stdout.decode().split("\0")[:-1]
        assert len(answers) == len(ops)
        return answers

    return solve_all


@pytest.mark.parametrize(
    ("clause", "at", "message"),
    [
        ("ix float[n]", "float", 'expected ":"'),
        ("ix: flaot[n]", "flaot", "a dtype is float, double"),
        ("ix: float[a..., b...]", "[a", "nothing says where one group"),
        ("ix: float[a..., n @ rate, b...]", "rate", "an axis is an int attribute"),
        ("ix: float[n @ axis, b...]", "axis", "an @ stands between two groups"),
        ("ix: float[..., n @ axis]", "[...", "an @ stands between two groups"),
        ("oz: float[n @ axis]", "axis", "only an input has an @"),
        ("ix: float[s[i]...]", "s[i]", "can only be in the shape of a list"),
        ("ix: broadcast float[n, ...]", "[n", "a broadcast input starts with ..."),
        ("oz: variable float[n]", "variable", '"variable" is for inputs'),
        ("ix: optional random", "random", "neither optional nor a list"),
        ("ix: state", "", "a label for the state's class"),
        ("ix: ragged float[n]", "[n", "a ragged tensor is written as in"),
        ("ix: ragged float[n, 3]", "[n", "the second dimension of a ragged input is a name"),
        ("oz: ragged float[n, n]", "[n", "That of an output is ?, or the name"),
        ("oz: ragged float[?, ?]", "[?", "only the second dimension can be ?"),
        ("ix: float", "", "[] for a scalar"),
        ("ix: float[n", "", 'expected "," or "]"'),
        ("ix: float[n,]", "]", "expected a name, a whole number"),
        ("ix: float[n] m", "m", "expected the end"),
        ("ix: float[2 * m]", "m]", "m is no attribute, and no input has it"),
        ("ix: float[?]", "?", "? is for outputs"),
        ("ix: float[..., ...]", "...]", "at most one ..."),
        ("ix: float[1, 1, 1, 1, 1, 1, 1, 1, 9]", "9", "at most 8 dimensions"),
        ("ix: float[1.5]", "1.5", "expected a whole number"),
        ("ix: float[9223372036854775808]", "92", "does not fit in 64 bits"),
        ("iX: float[]", "X", "lower case"),
        ("iname: float[]", "name", "cannot use the name name"),
        ("ia: float[]", "a", "the name a is used twice"),
        ("oz: float[...]", "...", "no input has ..."),
        ("oz: float[nn]", "nn", "(they have n)"),
        ("oz: float[a]", "a]", "a is an input"),
        ("oz: float[rate]", "rate", "rate is no int or bool"),
        ("oz: float[sizes]", "sizes", "write sizes[0] or len(sizes)"),
        ("oz: float[len(n)]", "n)", "len takes a list"),
        ("oz: float[abs(n)]", "abs", "the functions are"),
        ("oz: float[min(n)]", ")", 'expected ","'),
        ("ix: n * float[2]", "n *", "a list's length is an int attribute"),
        ("ix: sizes * float[2]", "sizes", "a list's length is an int attribute"),
        ("ix: float[m[i]]", "m[i]", "m[i] can only be in the shape of a list"),
        ("oz: optional float[]", "optional", "only an input is optional"),
        ("ix: optional(rate) float[]", "optional", "the name rate is used twice"),
        ("oz: float[n] if n > 1", "n > 1", "can name only attributes"),
        ("oz: float[?] if 1", "1", "can have no ?"),
        ("oz: float[a[0]]", "a[0]", "a is an input, whose value gives a size only if"),
        ("ix: int32[x[0]]", "x[0]", "x is an input"),
        ("oz: float[n[0]]", "n[0]", "n[0] is no attribute"),
        ("oz: float[a[n]]", "n]]", "expected i, or a whole number"),
        ("dn + 1 = 2", "n +", "expected a new name and its size"),
        ("dm = m + 1", "m + 1", "m is no attribute"),
        ("aT: type = int32", "T", "no input or output has this dtype"),
        ("rn[i] > 0", "n[i]", "n[i] can only be in the shape of a list"),
        ("r0 < n < 9", "< 9", "comparisons do not chain"),
        ("rn = 1", "=", "expected the end"),
        ("r", "", "expected a name"),
        ("r" + "(" * 33 + "n" + ")" * 33, "n", "nested more than 32 deep"),
        ("r" + "-" * 33 + "n", "n", "nested more than 32 deep"),
        ("r" + "n+" * 500 + "n", "n+", "at most 1000 characters"),
        ("aT: {float, double}", "{", "gets its types from .Cpu"),
        ("ak: integer", "integer", "an attribute is int, float"),
        ("ak: list(list(int))", "list(int", "an attribute is int, float"),
        ("ak: int >= 1 = 0", "0", "by default k is 0, but it must be >= 1"),
        ("ak: int >= 1,", "", "expected a bound"),
        ("ak: float = 1e39", "1e", "does not fit in a float"),
        ("ak: float = 1e-50", "1e", "does not fit in a float"),
        ("ak: float > -1e-40", "-1e", "does not fit in a float"),
        ("ak: list(float) = [0.0, 0x1p-140]", "0x", "does not fit in a float"),
        ("ak: float = nan", "nan", "expected a number"),
        ("ak: list(float) = [inf]", "inf", "infinity"),
        ("ak: bool = True", "True", "expected true or false"),
        ("ak: string = 'a\\b'", "\\", "no backslash"),
        ("ak: {'a', 'b'} = 'c'", "'c", "it must be 'a' or 'b'"),
    ],
)
def test_a_mistake_is_pointed_at(solve, clause, at, message):
    sound = ["ia: float[n]", "oy: float[n]", "arate: float", "aaxis: int", "asizes: list(int)"]
    (answer,) = solve([[*sound, clause]])
    headline, shown, caret = answer.split("\n")
    assert headline.startswith("error op.cc:6: Op: ")
    assert message in headline
    assert shown[len(caret) - 1 :].startswith(at)
    assert at or len(caret) == len(shown) + 1


@pytest.mark.parametrize(
    ("clauses", "answer"),
    [
        (["ix: T[..., n]", "iw: T[n]", "oy: T[..., 2]", "ak: float >= 0e-50, <= inf = 0"], "ok"),
        (["ix: T[n]", "oy: T[n]"], "since y does not start with ..."),
        (["ix: T[...]", "oy: T[...]", "oz: T[2, ...]"], "since z does not start with ..."),
        (["ix: T[...]", "iw: T[2, ...]", "oy: T[...]"], "since w has ... after another dimension"),
        (["ix: T[...]", "oy: T[..., ?]"], "since y has a size that depends on the data"),
        (["ix: T[...]", "oy: T[...] if 1"], "since y may be switched off"),
        (["ix: T[...]", "iseed: random", "oy: T[...]"], "since seed is no plain tensor"),
        (["ix: T[..., n @ k, b...]", "ak: int", "oy: T[...]"], "an axis that would move"),
    ],
)
def test_only_a_signature_that_can_be_batched_may_ask_for_it(solve, clauses, answer):
    assert answer in solve([["b", *clauses]])[0]


def test_no_name_may_be_a_python_keyword(solve):
    words = [*filter(str.isalpha, keyword.kwlist)]  # Python 3.9 has __peg_parser__.
    ops = [[f"oy: {word}[]" if word[0].isupper() else f"a{word}: int"] for word in words]
    for word, answer in zip(words, solve(ops)):
        assert f"cannot use the name {word}\n" in answer


def test_the_limits_themselves_are_allowed(solve):
    deep, long = "r" + "(" * 32 + "1" + ")" * 32, "r" + "1+" * 499 + "11"
    most = ["oy: float[1, 1, 1, 1, 1, 1, 1, 1]", deep, long, *["r1"] * 97]
    assert solve([most, [*most, "r1"], ["r1"]]) == [
        "ok [1, 1, 1, 1, 1, 1, 1, 1]",
        "error op.cc:0: Op: an op has at most 100 clauses",
        "error op.cc:0: Op: it has no .Output(...)",
    ]


LEVELS = [
    {"||": None},
    {"&&": None},
    {
        "==": operator.eq,
        "!=": operator.ne,
        "<": operator.lt,
        "<=": operator.le,
        ">": operator.gt,
        ">=": operator.ge,
    },
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.floordiv, "%": operator.mod},
]
FUNCTIONS = {"min": min, "max": max, "ceil_div": lambda a, b: -(-a // b)}


def in_range(value):
    if not -(2**63) <= value < 2**63:
        raise OverflowError
    return int(value)


def random_expression(rng, values, depth, least_level=0):
    """Its text, with no needless parentheses, and a function that gives its value."""
    if depth == 0 or rng.random() < 0.15:
        text = rng.choice([*values, "0", "1", "2", "7", str(2**63 - 1)])
        return text, lambda: int(values.get(text, text))
    if rng.random() < 0.15:
        sign, (text, inner) = rng.choice("-!"), random_expression(rng, values, depth - 1, 5)
        return sign + text, lambda: in_range(-inner() if sign == "-" else not inner())
    if rng.random() < 0.2:
        name = rng.choice(list(FUNCTIONS))
        (first, a), (second, b) = (random_expression(rng, values, depth - 1) for _ in "ab")
        return f"{name}({first}, {second})", lambda: in_range(FUNCTIONS[name](a(), b()))

    level = rng.choice([0, 1, 2, 3, 3, 3, 4, 4, 4])
    token = rng.choice(list(LEVELS[level]))
    first, a = random_expression(rng, values, depth - 1, level + (level == 2))
    second, b = random_expression(rng, values, depth - 1, level + 1)
    text = rng.choice(["", " "]).join([first, token, second])

    def value():
        if level < 2:
            return int(bool((a() or b()) if token == "||" else (a() and b())))
        return in_range(LEVELS[level][token](a(), b()))

    return (f"({text})" if level < least_level else text), value


def random_op(rng):
    n, m, k = rng.randrange(12), rng.choice([0, 5, 2**40]), rng.choice([-7, -1, 3, -(2**63)])
    values = {"n": n, "m": m, "k": k, "on": 1, "sizes[1]": -2, "len(sizes)": 2}
    text, value = random_expression(rng, values, depth=4)
    attributes = [f"ak: int = {k}", "aon: bool = true", "asizes: list(int < 9) >= 1 = [4, -2]"]
    return ["ix: T[n, ..., m]", f"oy: half[{text}]", *attributes], [n, m], value


def test_random_expressions_agree_with_python_and_with_partial_shapes(solve):
    rng = random.Random(0)
    cases = [random_op(rng) for _ in range(3000)]
    whole = solve([[*clauses, f"s{n} {m}"] for clauses, (n, m), _ in cases])
    partial = solve([[*c, rng.choice([f"s{n} -1", f"s-1 {m}", "s*"])] for c, (n, m), _ in cases])
    kinds = set()
    for (clauses, _, value), answer, partial_answer in zip(cases, whole, partial):
        try:
            size = value()
            expected = (
                "negative size" if size < 0 else "too large" if size >= 2**59 else f"ok [{size}]"
            )
        except OverflowError:
            expected = "overflows"
        except ZeroDivisionError:
            expected = "divides by zero"
        assert expected in answer, clauses
        # Knowing less never gives another size, nor refuses what would have run.
        assert answer.startswith("error") or partial_answer in (answer, "ok [?]"), clauses
        kinds.add(expected[:2])
    assert len(kinds) == 5


def test_damaged_groups_and_kinds_are_solved_or_refused(solve):
    rng = random.Random(2)
    clauses = [
        *("ix: T[a..., n @ k, b...]", "iw: T[a..., b...]", "iu: broadcast T[..., n]"),
        *("iv: broadcast T[...]", "ir: ragged T[n, m, 2]", "iq: ragged T[n, m]", "is: state S"),
        *("ip: variable T[b...]", "iseed: random", "oy: T[b..., ?c, a...]", "oz: T[..., ?c]"),
        *("oo: ragged T[n, ?]", "oe: ragged T[n, m]"),
    ]
    pieces = ["", "", *"[],?@ nmk1", "...", "a...", "[i]", "ragged ", "optional "]
    ops = []
    for _ in range(6000):
        chosen = rng.sample(clauses, rng.randint(2, 5))
        at = rng.randint(1, len(chosen[0]))
        chosen[0] = chosen[0][:at] + rng.choice(pieces) + chosen[0][at:]
        sizes = [rng.choices(["-1", "0", "1", "2"], k=rng.randrange(4)) for _ in range(7)]
        shapes = [rng.choice(["s*", *[f"s{' '.join(dims)}"] * 4]) for dims in sizes]
        ops.append([*chosen, f"ak: int = {rng.randint(-3, 3)}", "ot: T[]", *shapes])
    kinds = {answer[:11] if answer[0] == "e" else "ok" for answer in solve(ops)}
    assert {"ok", "error op.cc", "error x is "} < kinds


def test_damaged_signatures_are_accepted_or_pointed_at(solve):
    rng = random.Random(1)
    pieces = [*"[](){},:.?'\"\\=<>!&|+-*/% 019enT_\x01\xff", "...", "list(", "len(", "inf"]
    ops = []
    for _ in range(6000):
        clauses, (n, m), _ = random_op(rng)
        clauses += [
            "amode: {'a', \"b\"} = 'a'",
            "arate: float > -1e-3, <= inf = .5",
            "oz: T[?, ...]",
            rng.choice(
                ["ib: optional(bs) T[n]", "dh = n / 2", "oo: T[n] if on", "iv: int32[v[0]]"]
            ),
        ]
        victim = rng.randrange(len(clauses))
        for _ in range(rng.randint(1, 3)):
            text, at = clauses[victim], rng.randint(1, len(clauses[victim]))
            clauses[victim] = text[:at] + rng.choice(["", *pieces]) + text[at + rng.randrange(3) :]
        ops.append([*clauses, f"s{n} 3 {m}"])

    answers = solve(ops)
    refusals = [answer.split("\n") for answer in answers if answer.startswith("error op.cc")]
    assert 0 < sum(answer.startswith("ok") for answer in answers) < len(refusals)
    for headline, shown, caret in refusals:
        assert re.match(r"error op.cc:[1-9]: Op: \S", headline)
        assert caret.strip() == "^"
        assert len(caret) <= len(shown) + 1
