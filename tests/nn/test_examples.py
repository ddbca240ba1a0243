"""The two example networks, run briefly."""

import re

import pytest

from examples import character_transformer, convolutional_digits

pytestmark = pytest.mark.filterwarnings("error")  # such as one that a step was not compiled


def test_the_convolutional_network_learns_the_digits(capsys):
    convolutional_digits.main(["--epochs", "3"])
    assert float(re.search(r"test accuracy: (.*)%", capsys.readouterr().out)[1]) > 93


def test_the_transformer_learns_to_continue_a_text(tmp_path, capsys):
    path = tmp_path / "a text.txt"
    path.write_text("a bé a cé " * 20, encoding="utf-8")  # what follows "a " depends on the past
    small = ["--context=8", "--width=32", "--layers=1", "--steps=200", "--temperature=0"]
    character_transformer.main([str(path), *small, "--prompt=a bé", "--length=15"])
    assert capsys.readouterr().out.splitlines()[-1] == "a bé a cé a bé a cé"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_reads_alike_however_it_was_saved(tmp_path, encoding):
    (path := tmp_path / "text").write_bytes("é\r\n权".encode(encoding))
    assert character_transformer.read(path) == "é\n权"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, [], "cannot read"),
        (b"\x80abc", [], "cannot read"),
        (b"short", [], "more than 64 characters"),
        (b"abc" * 30, ["--prompt=az"], "['z']"),
    ],
)
def test_a_bad_text_is_named(tmp_path, capsys, content, options, message):
    path = tmp_path / "text"
    if content:
        path.write_bytes(content)
    with pytest.raises(SystemExit):
        character_transformer.main([str(path), *options])
    assert message in capsys.readouterr().err
