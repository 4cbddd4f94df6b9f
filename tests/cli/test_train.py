"""train, predict, generate and inspect, as a user runs them."""

import csv
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gatework as gw
from gatework.cli import main
from gatework.cli.columns import Columns
from gatework.cli.examples import Source
from gatework.estimators import tagger
from gatework.estimators.series import signal as signal_model, whole as series_model
from gatework.estimators.text import plan as text_plan, whole as string_model


@pytest.fixture(autouse=True)
def easy_data_needs_little_effort(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(series_model, "OSCILLATORS", 64)
    monkeypatch.setattr(series_model, "UPDATES", (5, 5))
    monkeypatch.setattr(signal_model, "ROUNDS", (400,))
    for module in (string_model, tagger, text_plan):
        monkeypatch.setattr(module, "MIN_UPDATES", 30)


@pytest.fixture
def run(capsys):
    def run(command):
        status = main(command.split())
        captured = capsys.readouterr()
        assert status == 0, captured.err
        return captured.out

    return run


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_classifier_from_a_ts_file_predicts_a_ucr_file(run, rng):
    def values(label):
        return [f"{value:.3f}" for value in rng.normal(4 * (label == "high"), 1, 8)]

    cases = "".join(f"{','.join(values(label))}:{label}\n" for label in ["low", "low", "high"] * 10)
    Path("train.ts").write_text(f"@classLabel true low high\n@data\n{cases}")
    Path("new.tsv").write_text("".join("\t".join(["0", *values(label)]) + "\n" for label in ("high", "low")))
    [score] = rows(run("train classifier train.ts --save model"))
    assert (score["model"], score["baseline"], score["held_out"]) == ("1", "0.6667", "6")
    assert [row["label"] for row in rows(run("predict model new.tsv"))] == ["high", "low"]
    assert "2 classes: 'high', 'low'" in run("inspect model")


def test_strings_from_a_table_keep_their_labels_as_text(run):
    lines = [
        f'{i},"a {word} day, {i}",{label}' for i, (word, label) in enumerate([("fine", "007"), ("bad", "=X")] * 10)
    ]
    Path("notes.csv").write_text("\n".join(["id,note,mood", *lines]))
    Path("new.txt").write_text("a bad day\na fine day\n")
    assert rows(run("train classifier notes.csv --save model --test notes.csv"))[0]["held_out"] == "20"
    assert [row["label"] for row in rows(run("predict model new.txt"))] == ["'=X", "007"]


def test_a_signal_is_predicted_from_the_columns_it_was_trained_on(run, rng):
    u = rng.normal(size=300)
    frame = pd.DataFrame({"time": np.arange(300) / 10, "in": u, "out": 50 + 2 * u - np.append(0, u[:-1])})
    frame.to_csv("signal.csv", index=False)
    frame.assign(extra=1)[["extra", "in", "time"]].to_csv("new.csv", index=False)
    [score] = rows(run("train regressor signal.csv --save model"))
    baseline = np.sqrt(np.mean((frame.out[240:] - frame.out[:240].mean()) ** 2))
    assert float(score["model"]) < 0.2 and float(score["baseline"]) == pytest.approx(baseline, rel=1e-3)
    run("predict model new.csv --output out.csv")
    assert (pd.read_csv("out.csv").out - frame.out).abs().median() < 0.1


def test_a_tagger_from_conllu_tags_plain_text(run):
    sentence = "".join(
        f"{i}\t{w}\t_\t{t}" + "\t_" * 6 + "\n" for i, w, t in [(1, "Dogs", "N"), (2, "bark", "V"), (3, ".", "P")]
    )
    Path("train.conllu").write_text((sentence + "\n") * 10)
    Path("new.txt").write_text("Dogs bark.\n")
    assert rows(run("train tagger train.conllu --save model"))[0]["model"] == "1"
    assert run("predict model new.txt") == "sentence,word,tag\n1,Dogs,N\n1,bark,V\n1,.,P\n"


def test_generated_text_cannot_command_the_terminal(run):
    Path("text.txt").write_text("ab\x1b" * 200)
    [score] = rows(run("train text text.txt --save model"))
    assert float(score["model"]) < 0.3 and float(score["baseline"]) == pytest.approx(np.log(3), abs=0.01)
    assert run("generate model --prompt a --length 4 --top-k 1") == "ab\\x1bab\n"


def test_a_bare_network_is_inspected_and_applied(run):
    net = gw.Sequential(2, [gw.Dense(1, init={"W.y": [[1, 10]]})])
    net.save("model")
    Path("x.csv").write_text("a,b\n1,2\n3,4\n")
    assert "0.W.y (1, 2)" in run("inspect model")
    assert run("predict model x.csv") == "sequence,step,prediction\n1,1,21\n1,2,43\n"


def test_long_tables_are_grouped_and_put_in_time_order():
    Path("long.csv").write_text("run;date;x;y\nb;2021-01-02;2,5;7\na;2021-01-03;3;8\nb;2021-01-01;1;7\n")
    examples = Source(Path("long.csv")).sequences(Columns("long", series="RUN"), float)
    assert examples.names == ["b", "a"] and examples.y.tolist() == [[7], [8]]
    assert [each.tolist() for each in examples.x] == [[[1], [2.5]], [[3]]]


def test_wide_tables_leave_out_ids_and_names():
    Path("wide.csv").write_text(",name,class,t1,t2\n0,ann,x,1,2\n1,bob,y,3,4\n2,cy,x,5,6\n")
    examples = Source(Path("wide.csv")).sequences(Columns(), str)
    assert np.array(examples.x).tolist() == [[1, 2], [3, 4], [5, 6]] and examples.y.tolist() == ["x", "y", "x"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("nonsense", "No such command"),
        ("train classifier data.csv", "--save"),
        ("train clusterer data.csv --save out", "clusterer"),
        ("train classifier absent.csv --save out", "absent.csv"),
        ("train classifier data.csv --save data.csv", "overwrite an input"),
        ("train classifier data.csv --save nowhere/out", "folder that exists"),
        ("train classifier data.csv --save out --target colour", "'a', 'b', 'label'"),
        ("train classifier data.csv --save out", "at least 5 examples"),
        ("train classifier data.csv --save out --series b", "row 3: expected one label"),
        ("train regressor data.csv --save out", "row 2"),
        ("train regressor bare.tsv --save out", "no header"),
        ("train tagger data.csv --save out", "CoNLL-U"),
        ("train text data.csv --save out --cell tree", "'tree'"),
        ("inspect data.csv", "not a whole safetensors file"),
        ("predict absent data.csv", "No such file"),
        ("generate network", "got a Network"),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # as Python does outside a test run
def test_a_mistake_gets_one_line(command, message, capsys):
    Path("data.csv").write_text("a,b,label\n1,2,yes\n3,2,no\n")
    Path("bare.tsv").write_text("1\t2.5\n3\t4.5\n5\t1.5\n")
    gw.Sequential(1, [gw.Dense(1)]).save("network")
    assert main(command.split()) != 0
    captured = capsys.readouterr()
    [line] = (line for line in captured.err.splitlines() if not line.startswith("each row is"))
    assert line.startswith("error: ") and message in line and not captured.out and not Path("out").exists()


def test_help_loads_nothing_heavy():
    code = "import sys; from gatework.cli import main; main(['--help']); sys.exit('numpy' in sys.modules)"
    assert "generate" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_a_value_for_each_series_need_not_be_on_every_row():
    Path("long.csv").write_text("id,x,y\na,1,7\na,2,\na,3,7\nb,4,\nb,5,\nb,6,9\n")
    assert Source(Path("long.csv")).sequences(Columns("long", series="id"), float).y.tolist() == [[7], [9]]


def test_series_without_labels_do_not_lose_their_first_value(run, capsys):
    Path("train.tsv").write_text("1\t0.5\t0.1\t0.2\n2\t5.5\t5.1\t5.2\n" * 5)
    Path("new.tsv").write_text("0.5\t0.1\t0.2\n")
    run("train classifier train.tsv --save model")
    assert main(["predict", "model", "new.tsv"]) == 1
    assert "without labels as .csv" in capsys.readouterr().err


@pytest.mark.parametrize("options", ["regressor --wide --series id", "text --target y", "tagger --input x"])
def test_options_that_would_be_ignored_are_refused(options, capsys):
    assert main(["train", *options.split(), "data", "--save", "model"]) == 1
    assert capsys.readouterr().err.startswith("error: expected no ")


def test_a_title_does_not_turn_ucr_labels_into_values():
    Path("new.tsv").write_text("Our report\n" + "1\t0.5\t0.1\t0.2\n2\t5.5\t5.1\t5.2\n" * 2)
    with pytest.raises(ValueError, match="remove the lines above"):
        Source(Path("new.tsv")).sequences(Columns("wide"))
