import xml.etree.ElementTree as ET

import pytest

from minigrad.viz.rendering import render


@pytest.fixture
def shown():
    """The pieces of text in a rendered drawing."""

    def texts(graph):
        tree = ET.fromstring(render(graph, "svg"))
        pieces = (element.text or "" for element in tree.iterfind(".//{*}text"))
        return [piece.replace("\xa0", " ").strip() for piece in pieces]

    return texts


@pytest.fixture
def awkward_names():
    return [
        *('a"b', "<lambda>", "ij,j->i|{w}", r"\nabla", "权重", "end\\", r"\N \\ \G", "&amp; &#65;"),
        *("</script><img src=x onerror=document.title=1>", "$ink ${svg}", "وزن", "]]>", "a:b"),
    ]
