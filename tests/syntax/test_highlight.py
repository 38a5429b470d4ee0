import html
import random
import re

from tilery.syntax.highlight import highlight


def test_each_kind_of_token_has_its_colour():
    text = '%r#1 = linalg.fill @f ins(1.5e3 : tensor<4x?xf32>) "a // b" // why'
    spans = re.findall(r'<span style="color:(#\w+)">(.*?)</span>', highlight(text))
    tokens = ["%r#1", "linalg.fill", "@f", "1.5e3", "tensor", "4x?xf32", '"a // b"', "// why"]
    assert [html.unescape(token) for _, token in spans] == tokens
    assert len({colour for colour, _ in spans}) == 7


def test_any_text_stays_text():
    rng = random.Random(0)
    pieces = [*"<>&\"'\\\n %@#!x4é", "//", "<b>", "&lt;", "f32", "a.b"]
    for _ in range(300):
        text = "".join(rng.choices(pieces, k=20))
        bare = re.sub(r'<span style="color:#\w+">([^<\n]*)</span>', r"\1", highlight(text))
        assert not set(bare) & set("<>\"'")
        assert html.unescape(bare) == text
