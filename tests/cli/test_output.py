import csv
import io
import sys

from gatework.cli.output import printable, write_table


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    rows = [["=1+1", -2.5], ["@SUM(A1)", None], [" +cmd|x", float("nan")], ["-3", 1e-9], ['é,"\n', 7], ["-", 0.1]]
    write_table(["=name", "value"], rows, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert list(csv.reader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig")))) == [
        ["'=name", "value"],
        ["'=1+1", "-2.5"],
        ["'@SUM(A1)", ""],
        ["' +cmd|x", ""],
        ["-3", "1e-09"],
        ['é,"\n', "7"],
        ["-", "0.1"],
    ]


def test_a_terminal_gets_aligned_text_without_commands(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    write_table(["a", "b"], [["\x1b[2J", 0.5], ["猫\n犬", "[red]"]])
    assert capsys.readouterr().out.splitlines() == ["      a      b", r"\x1b[2J    0.5", "  猫 犬  [red]"]


def test_only_control_characters_are_spelled_out():
    assert printable("é\t\n\r\x9b\u202e👩‍🔬") == "é\t\n\\r\\x9b\\u202e👩‍🔬"
