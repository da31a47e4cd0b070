"""The grammar of formulas and of the expressions inside them.

It is R's, precedence included, plus the Python spellings that don't clash with it. Handing the
text to Python's parser, as formulaic does, would read `x^2` as XOR, and
`a > 1 & b` as `a > (1 & b)`.
"""

import ast
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

from sgdglm._design import limits
from sgdglm._errors import SgdglmError


class Node(NamedTuple):
    """A node of the syntax tree, with the `text` that it was read from.

    `kind` says what `value` is: a literal, a name, an operator, a keyword and so on.
    """

    kind: str
    value: Any = None
    args: tuple["Node", ...] = ()
    text: str = ""

    def walk(self) -> Iterator["Node"]:
        """Every node of the tree, arguments before what takes them."""
        for argument in self.args:
            yield from argument.walk()
        yield self


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


_TOKENS = re.compile(
    r"""\s*(?:
      (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?L?(?![\w.]))
    | (?P<symbol>%in%|%%|%/%|\*\*|//|&&|\|\||[<>=!]=|not\s+in\b|(?:and|or|not|in)(?![\w.])
        |[-+*/^%:~<>=!&|,$()\[\]{}])
    | (?P<name>(?:(?:base|stats|splines|survival)::)?[\w.]+)
    | (?P<quoted>`[^`]+`)
    | (?P<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
    | (?P<other>\S))""",
    re.VERBOSE,
)
_SYNONYMS = {"**": "^", "%": "%%", "//": "%/%", "&&": "&", "and": "&", "||": "|", "or": "|"}
_SYNONYMS |= {"not": "!", "in": "%in%"}
COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")
_SUM, _SIGN = 6, 10
_INFIX = {"|": 2, "or": 2, "||": 2, "&": 3, "and": 3, "&&": 3, "+": _SUM, "-": _SUM}
_INFIX |= dict.fromkeys((*COMPARISONS, "in", "not in"), 5)
_INFIX |= dict.fromkeys(("*", "/", "%", "//"), 7) | dict.fromkeys(("%in%", "%%", "%/%"), 8)
_INFIX |= {":": 9, "^": 11, "**": 11}
_PREFIX = {"!": 4, "not": 4, "-": _SIGN, "+": _SIGN, "~": _SIGN}
_LONGEST_INTEGER = 20  # digits, enough for any 64-bit ID
_ESCAPE = re.compile(r"""\\(?:([\\'"nt])|u([0-9a-fA-F]{4}))""")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def parse(formula: str) -> tuple[Node | None, Node]:
    """The two sides of `response ~ terms`. The first is None where the formula starts with ~."""
    if len(formula) > limits.FORMULA_CHARACTERS:
        raise SgdglmError(
            f"The formula has {len(formula):,} characters, past the limit of "
            f"{limits.FORMULA_CHARACTERS:,}. A dot stands for all the other columns: 'y ~ .'"
        )
    if plain := _sum_of_names(formula):
        return plain
    parser = _Parser(formula)
    response = None if parser.next.text == "~" else parser.expression()
    parser.expect("~", "'~', as in 'y ~ x1 + x2'")
    terms = parser.expression()
    parser.expect("", "an operator (put a name with spaces in `backticks`)")
    return response, terms


def outer_symbols(formula: str) -> list[tuple[int, str]]:
    """The operators that are outside all brackets and quotes, each with where it starts."""
    found, depth = [], 0
    for match in _TOKENS.finditer(_marks_as_letters(formula[: limits.FORMULA_CHARACTERS])):
        depth += (match["symbol"] in _CLOSERS) - (match["symbol"] in _CLOSERS.values())
        if match["symbol"] and depth == 0:
            found.append((match.start("symbol"), match["symbol"]))
    return found


def _sum_of_names(formula: str) -> tuple[Node, Node] | None:
    """What the parser gives for `y ~ a + b + …`, which is how the longest formulas are written."""
    left, _, right = formula.partition("~")
    names = [name.strip() for name in (left, *right.split("+"))]
    is_plain = formula.isascii() and all(map(str.isidentifier, names))
    if not is_plain or len(names) < 3 or not _SYNONYMS.keys().isdisjoint(names):
        return None
    response, *terms = (Node("name", name, (), name) for name in names)
    return response, Node("sum", "+" * len(terms), tuple(terms), right.strip())


def _marks_as_letters(text: str) -> str:
    """The text with _ for each accent, vowel sign and joiner, so that \\w matches whole words."""
    if text.isascii():
        return text
    marks = (c for c in set(text) if unicodedata.category(c)[0] == "M" or c in "\u200c\u200d\u00b7")
    return text.translate(dict.fromkeys(map(ord, marks), "_"))


def as_typed(name: str) -> str:
    """A column's name as a formula must spell it: in backticks, unless it reads as a name."""
    match = _TOKENS.fullmatch(_marks_as_letters(name))
    bare = match is not None and match.span("name") == (0, len(name))
    if bare and name != "." and ":" not in name and not name[0].isdigit():
        return name
    return f"`{name}`" if name and "`" not in name else f"Q({name!r})"


def _unescaped(match: re.Match[str]) -> str:
    return chr(int(match[2], 16)) if match[2] else {"n": "\n", "t": "\t"}.get(match[1], match[1])


class _Parser:
    def __init__(self, source: str) -> None:
        self.source, self.depth, self.end = source, 0, 0
        self.tokens = self._scan()
        self.next = next(self.tokens)

    def _scan(self) -> Iterator[_Token]:
        for match in _TOKENS.finditer(_marks_as_letters(self.source).rstrip()):
            kind = str(match.lastgroup)
            start, end = match.span(kind)
            text = self.source[start:end]
            yield _Token(kind, " ".join(text.split()) if kind == "symbol" else text, start, end)
        while True:
            yield _Token("end", "", len(self.source), len(self.source))

    def take(self) -> _Token:
        token, self.next = self.next, next(self.tokens)
        self.end = token.end
        return token

    def fail(self, wanted: str) -> SgdglmError:
        start = self.next.start
        found = repr(self.next.text) if self.next.text else "the end"
        before = self.source[max(0, start - 40) : start].strip()
        where = f" after {before!r}" if before else ""
        return SgdglmError(f"Can't read the formula: expected {wanted}, found {found}{where}.")

    def expect(self, text: str, wanted: str = "") -> None:
        if self.next.text != text:
            raise self.fail(wanted or repr(text))
        self.take()

    def node(self, start: int, kind: str, value: Any, *args: Node) -> Node:
        return Node(kind, value, args, self.source[start : self.end])

    def deeper(self) -> None:
        self.depth += 1
        if self.depth > limits.NESTING:
            raise SgdglmError(f"The formula nests past the limit of {limits.NESTING} levels.")

    def expression(self, floor: int = 0) -> Node:
        """An operand and the operators after it that bind more tightly than `floor`."""
        start, depth = self.next.start, self.depth
        self.deeper()
        left = self.operand()
        while (power := _INFIX.get(self.next.text, 0)) > floor:
            self.deeper()
            if power == _SUM:  # flat, since a model may add up thousands of terms
                signs, parts = ["+"], [left]
                while self.next.text in ("+", "-"):
                    signs.append(self.take().text)
                    parts.append(self.expression(_SUM))
                left = self.node(start, "sum", "".join(signs), *parts)
                continue
            if self.next.text in COMPARISONS and left.kind == "infix" and left.value in COMPARISONS:
                raise self.fail("& between two comparisons")
            symbol = _SYNONYMS.get(self.next.text, self.next.text)
            self.take()
            right = self.expression(power - 1 if symbol == "^" else power)
            left = self.node(start, "infix", symbol, left, right)
        self.depth = depth
        return left

    def operand(self) -> Node:
        start = self.next.start
        if self.next.text in _PREFIX:
            symbol = self.take().text
            argument = self.expression(_PREFIX[symbol])
            return self.node(start, "prefix", symbol if symbol in "+-" else "!", argument)
        node = self.atom()
        while True:
            if self.next.text in ("(", "["):
                kind = "call" if self.next.text == "(" else "index"
                node = self.node(start, kind, None, node, *self.arguments())
            elif self.next.text == "$":
                self.take()
                if self.next.kind not in ("name", "quoted", "string"):
                    raise self.fail("a name after $")
                node = self.node(start, "index", None, node, Node("literal", self.atom().value))
            elif self.next.start == self.end and re.match(r"\.[^\W\d]", self.next.text):
                for attribute in self.take().text[1:].split("."):
                    node = self.node(start, "attribute", attribute, node)
                    self.deeper()
            else:
                return node
            self.deeper()

    def atom(self) -> Node:
        kind, text, start, _ = self.next
        if text in _CLOSERS:
            parts = self.arguments()
            single = text != "[" and len(parts) == 1 and parts[0].kind != "keyword"
            return self.node(start, "group" if single else "list", text, *parts)
        if kind not in ("number", "string", "name", "quoted"):
            raise self.fail("a name, a number or '('")
        self.take()
        if kind == "number":
            digits = text.removesuffix("L")
            whole = digits.isdigit() and len(digits) <= _LONGEST_INTEGER
            return Node("literal", int(digits) if whole else float(digits), (), text)
        if kind == "string":
            return Node("literal", _ESCAPE.sub(_unescaped, text[1:-1]), (), text)
        return Node("name", text.strip("`"), (), text)

    def arguments(self) -> list[Node]:
        closer, parts = _CLOSERS[self.take().text], []
        while self.next.text != closer:
            start, part = self.next.start, self.expression()
            if self.next.text == "=" and part.kind == "name":
                self.take()
                part = self.node(start, "keyword", part.value, self.expression())
            parts.append(part)
            if self.next.text != closer:
                self.expect(",", repr(closer))
        self.take()
        return parts


def label(node: Node) -> str:
    """A variable's name: spaced as formulaic spaces it, or as typed where it isn't Python."""
    if node.kind == "group":
        return label(node.args[0])
    if node.kind == "name":
        return str(node.value)
    # Python would warn of a number that runs into a word, as in `1or x`.
    if not re.search(
        r"[\^&|%\\]|(?<![\w.])[\d.]+(?:e[+-]?\d+)?(?:and|or|not|i[nfs]|else|for)", node.text
    ):
        try:
            return ast.unparse(ast.parse(node.text, mode="eval"))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            pass
    return node.text
