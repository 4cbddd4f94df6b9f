import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from gatework.io import read_conllu, read_text, read_ts, read_ucr

NAN = np.nan


def word(number, form, tag):
    return f"{number}\t{form}\t_\t{tag}\tX{tag}\t_\t0\t_\t_\t_\n"


def test_ts_with_channels_unequal_lengths_and_missing_values(saved):
    text = "# About\n@CLASSLABEL True Up down\n@data\n1,?,3:4,5,6:Up\n\n7,NaN:8,?:down\n1:2,3:Up\n"
    cases, labels = read_ts(saved(text))
    expected = [[[1, 4], [NAN, 5], [3, 6]], [[7, 8]], [[1, 2], [NAN, 3]]]
    for case, values in zip(cases, expected, strict=True):
        np.testing.assert_array_equal(case, values)
    assert labels.tolist() == ["Up", "down", "Up"]


def test_ts_for_regression_and_without_labels(saved):
    assert read_ts(saved("@targetLabel true\n@data\n1,2:0.5\n3,4:-1\n"))[1].tolist() == [0.5, -1]
    cases, labels = read_ts(saved("@classLabel false\n@data\n1,2:3,4\n"))
    assert (cases[0].tolist(), labels) == ([[1, 3], [2, 4]], None)


@pytest.mark.parametrize("separator", ["\t", ",", "  "])
def test_ucr_drops_padding_but_not_gaps(saved, separator):
    cases, labels = read_ucr(saved("-1 1 NaN 3\n2.000e+00 4 NaN NaN\n".replace(" ", separator)))
    np.testing.assert_array_equal(cases[0], [[1], [NAN], [3]])
    assert (cases[1].tolist(), labels.tolist()) == ([[4]], ["-1", "2"])


def test_conllu(saved):
    first = "# text = x\n" + word("1-2", "don't", "_") + word(1, "do", "AUX") + word(2, "n't", "PART")
    path = saved(first + word("2.1", "go", "VERB") + " \n\n" + word(1, "#", "SYM") + word(2, "10 000", "NUM"))
    assert read_conllu(path) == ([["do", "n't"], ["#", "10 000"]], [["AUX", "PART"], ["SYM", "NUM"]])
    assert read_conllu(path, target="XPOS")[1][0] == ["XAUX", "XPART"]
    assert read_conllu(saved(word(1, "a", "_"))) == ([["a"]], None)


def test_text(saved):
    assert read_text(saved("\ufeffa\r\nб\r")) == "a\nб\n"
    assert read_text(saved("é".encode("cp1252")), "cp1252") == "é"
    with pytest.raises(ValueError, match="--encoding, got 'klingon'"):
        read_text(saved("a"), "klingon")
    with pytest.raises(ValueError, match="is empty"):
        read_text(saved(" \n"))


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_ts, "1,2:a\n", "line 1.*@data"),
        (read_ts, "@data\n", "got none"),
        (read_ts, "@timeStamps true\n@data\n(0,1)\n", "@timeStamps"),
        (read_ts, "@data\n1:2\n3\n", "line 3: expected 2 channels, got 1"),
        (read_ts, "@data\n1,x\n", "line 2.*'x'"),
        (read_ts, "@classLabel true a\n@data\n1,2\n", "line 3.*label"),
        (read_ts, "@classLabel true a\n@data\n1,2:b\n", "line 3.*'b'"),
        (read_ts, "@targetLabel true\n@data\n1,2:?\n", "line 3.*label"),
        (read_ucr, "1\t2\tinf\n", "line 1.*finite"),
        (read_ucr, "\t2\t3\n", "line 1.*label"),
        (read_conllu, "a DET\n", "line 1.*10 tab-separated"),
        (read_conllu, word(1, "a", "X") * 2, "line 2.*blank line"),
    ],
)
def test_mistakes_are_named(saved, read, text, message):
    with pytest.raises(ValueError, match=message):
        read(saved(text))


PIECES = ["@data\n", "@classLabel true a\n", "@targetLabel true\n", "1", "?", "a", "#", word(1, "a", "X")]


@pytest.mark.parametrize("read", [read_ts, read_ucr, read_conllu])
@settings(derandomize=True, deadline=None)
@given(pieces=st.lists(st.sampled_from([*PIECES, *",:\t\n "]) | st.text(max_size=2)))
def test_any_text_is_read_or_refused_in_one_line(saved, read, pieces):
    try:
        cases, labels = read(saved("".join(pieces)))
    except ValueError as error:
        assert type(error) is ValueError
        assert "\n" not in str(error)
    else:
        assert cases
        assert labels is None or len(labels) == len(cases)
