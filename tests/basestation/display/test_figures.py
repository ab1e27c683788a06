import matplotlib
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

from basestation.display import layout
from basestation.display.formats import FORMATS, check_formats, remove_figures
from basestation.display.saving import save_figure, save_figures
from basestation.display.series import scheduler_styles
from basestation.scenario.keys import SCHEDULERS
from node_agent.errors import BadInput
from tests.support import svg_texts

NAME = r"$\no{$ <b> & 5%"


def drawing(name=NAME):
    figure = Figure((1.5, 1))
    panel = figure.add_subplot(xticks=[], yticks=[], ylabel="A label far longer than its axis (s)")
    layout.add_legend(figure, [(panel.plot([0, 1])[0], layout.label(name + "\0"))])
    return figure


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    save_figures(drawing, folder, "first", FORMATS)
    return folder


def test_the_bytes_depend_on_neither_the_date_nor_the_users_settings(folder, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    with matplotlib.rc_context({"font.size": 30, "axes.facecolor": "red"}):
        save_figures(drawing, folder, "second", FORMATS[::-1])
        assert matplotlib.rcParams["font.size"] == 30
    for each in FORMATS:
        assert (folder / f"first.{each}").read_bytes() == (folder / f"second.{each}").read_bytes()


def test_text_stays_text_and_is_whole(folder):
    assert NAME in svg_texts(folder / "first.svg")
    pdf = (folder / "first.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    pixels = imread(folder / "first.png")
    assert pixels[[0, -1]].min() == pixels[:, [0, -1]].min() == 1


def test_letters_that_the_font_lacks_get_one_notice(tmp_path, caplog):
    save_figure(lambda: drawing("温度"), tmp_path / "a.png")
    assert len(caplog.messages) == 1 and "SVG keeps them" in caplog.text


def test_only_our_own_figures_are_removed(folder, tmp_path):
    for each in FORMATS:
        (tmp_path / f"a.{each}").write_bytes((folder / f"first.{each}").read_bytes())
    (tmp_path / "b.pdf").write_text("mine")
    remove_figures(tmp_path, ["a", "b"])
    assert [path.name for path in tmp_path.iterdir()] == ["b.pdf"]


def test_formats():
    assert (check_formats(None), check_formats(["PDF", "svg", "pdf"])) == (["png"], ["pdf", "svg"])
    with pytest.raises(BadInput, match="cannot be 'jpg'; use png, svg, pdf"):
        check_formats("jpg")


def test_a_scheduler_keeps_its_colour_and_differs_from_the_others_without_it():
    for part in zip(*scheduler_styles(SCHEDULERS), strict=True):
        assert len(set(part)) == len(SCHEDULERS)
    names = ["random:0.3", "random:0.6", "optimized", "/a/own.py:f:x=1", "own.py:f:x=2"]
    colours, markers, dashes = zip(*scheduler_styles(names), strict=True)
    alone = ["random", "random", "optimized", "own.py:f", "own.py:f"]
    assert list(colours) == [scheduler_styles([name])[0].colour for name in alone]
    assert len(set(markers)) == len(set(dashes)) == len(names)
