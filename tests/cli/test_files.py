"""The flags that say how to read files, and the names of those that are written."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import viewfuse

FIT = "--method cisf -o m.vf"


def test_a_model_remembers_how_its_files_were_read(run, refused, songs):
    songs.loc[:9, "genre"], songs["a"] = "not given", songs["a"].mask(songs.index % 7 == 0, -9)
    songs = songs.replace("folk", "fölk")
    songs.drop(columns="genre").rename(columns={"id": "song"}).to_csv("x.csv", index=False)
    songs[["id", "genre"]][::-1].to_csv("y.csv", index=False, encoding="cp1252")
    files = "x.csv --labels y.csv:genre --json"
    assert "--encoding 'cp1252'" in refused(f"info {files}")
    flags = f"{files} --id song --id id --encoding cp1252 --na -9 {FIT}"
    for report in (run(f"fit {flags} --na", "not given").json, run(f"evaluate m.vf {files}").json):
        assert (report["rows"], report["views"][0]["blank_cells"]) == (140, 20)
        assert report["labels"]["names"] == ["fölk", "jazz", "rock"]


def test_one_new_row_under_a_header_of_numbers(run, songs):
    table = songs.drop(columns="id").set_axis([400, 410, 420, 430, 440, "genre"], axis=1)
    table.to_csv("old.csv", index=False)
    table.iloc[:1, :5].to_csv("new.csv", index=False)
    run(f"fit old.csv {FIT}")
    assert run("predict m.vf new.csv").table.equals(run("predict m.vf old.csv").table[:1])


def test_new_files_need_not_have_the_separator_id_or_groups_of_fit(run, songs):
    old = songs.assign(band=np.arange(150) // 5).rename(columns={"id": "song"})
    old.to_csv("old.csv", index=False, sep="~")
    songs[[*"abcde"]].to_csv("new.csv", index=False)
    run(f"fit old.csv --sep ~ --id song --groups band --labels -2 {FIT}")
    assert run("predict m.vf new.csv").table.equals(
        run("predict m.vf old.csv").table.drop(columns="id")
    )
    assert "Nothing matches 'song'" in run("predict m.vf new.csv --id song", fails=True).err


@pytest.mark.parametrize("kept", [[*"abcde"], ["id", *"abcde"], [*"abcde", "genre"]])
def test_bare_columns_are_told_by_their_count(kept, run, songs):
    songs.to_csv("old.csv", index=False, header=False)
    songs[kept].to_csv("new.csv", index=False, header=False)
    run(f"fit old.csv --id 0 --labels -1 {FIT}")
    new, old = (
        run(f"predict m.vf {name}.csv").table.filter(like="score") for name in ("new", "old")
    )
    assert new.equals(old)


def test_codes_stay_apart_from_the_file_to_the_answer(run, songs):
    codes = songs["genre"].map({"folk": "042", "jazz": "0042", "rock": "42"})
    songs.assign(icd=codes).to_csv("old.csv", index=False)
    Path("new.csv").write_text("icd\n0042\n")
    run(f"fit old.csv --labels genre --view icd --categorical icd {FIT}")
    assert run("predict m.vf new.csv").table["label"].tolist() == ["jazz"]


def test_features_that_share_a_name_must_keep_their_order(run, refused, songs):
    table = songs.rename(columns={"b": "a"})
    table.to_csv("old.csv", index=False)
    table.iloc[:, ::-1].to_csv("new.csv", index=False)
    run(f"fit old.csv {FIT}")
    assert len(run("predict m.vf old.csv").table) == 150
    assert "Several columns have the names 'a'" in refused("predict m.vf new.csv")


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("a.CSV.gz", pd.read_csv),
        ("a.csv.bz2", pd.read_csv),
        ("a.tsv", pd.read_table),
        ("a.tsv.xz", pd.read_table),
        ("a.json", pd.read_json),
    ],
)
def test_the_name_of_an_output_gives_its_format(name, read, run, songs):
    run(f"fit songs.csv {FIT}")
    run(f"predict m.vf songs.csv -o {name}")
    expected = run("predict m.vf songs.csv").table
    pd.testing.assert_frame_equal(read(name, dtype={"id": str}), expected)
    first = run(f"evaluate songs.csv --method cisf --runs 1 --json --save-splits {name}")
    again = run(f"evaluate songs.csv --method cisf --json --splits {name}")
    assert first.json["scores"] == again.json["scores"]


@pytest.mark.parametrize("name", ["a.xlsx", "a.xml", "a.zip", "a.parquet.gz", "a.vf"])
def test_a_name_without_a_known_format_is_refused(name, run, refused, songs):
    run(f"fit songs.csv {FIT}")
    assert "names no format" in refused(f"predict m.vf songs.csv -o {name}")


def test_a_model_cannot_replace_the_xml_of_its_labels(refused):
    flags = "@attribute p {0,1}\n@attribute q {0,1}\n"
    Path("t.arff").write_text(f"@relation t\n@attribute a real\n{flags}@data\n1,0,1\n2,1,1\n")
    Path("t.xml").write_text('<labels><label name="p"/><label name="q"/></labels>')
    assert "A model is no .xml file" in refused("fit t.arff -o t.xml")


def test_a_model_from_python_with_text_reads_bare_columns(run, songs):
    X = songs[[*"ab"]].assign(note="a " + songs["genre"])
    model = viewfuse.CISFClassifier(text="note").fit(X, songs["genre"])
    viewfuse.save(model, "m.vf")
    X.to_csv("new.csv", index=False, header=False)
    assert run("predict m.vf new.csv").table["label"].tolist() == model.predict(X).tolist()
