"""Tables through the model, its scores and the command line."""

import json
import zipfile

import keras
import numpy as np
import pandas as pd
import pytest
import tiny
from pandas.testing import assert_frame_equal

import keras_calgan as kc
from keras_calgan_cli.main import main

HOMES, UNSEEN = tiny.homes(2000), tiny.homes(500, seed=1)


def small(**options):
    model = kc.CalibratedGAN(
        architecture=kc.recipes.Table(width=32, depth=2, batch_size=64), seed=0
    )
    model.compile(**options)
    return model


@pytest.fixture(scope="module")
def model():
    model = small()
    model.fit(HOMES, steps_per_epoch=400, verbose=0)
    return model


def test_samples_have_the_tables_form_and_its_dependencies(model):
    made = model.sample(5000, seed=0)
    pd.testing.assert_series_equal(made.dtypes, HOMES.dtypes)
    assert made.price.corr(made.rooms) > 0.7 and made.sold.corr(made.rooms) > 0.2
    assert kc.evaluation.evaluate(made, HOMES, scores="shape_error")["shape_error"] < 2
    assert_frame_equal(pd.concat(model.sample_batches(5000, 0), ignore_index=True), made)
    assert_frame_equal(model.sample(7, seed=0), made[:7])


def test_where_gives_the_models_own_rows_with_those_values(model):
    made = model.sample(3000, 0, where={"town": "=port", "rooms": [1, 2], "age": None})
    assert len(made) == 3000 and set(made.town) == {"=port"} and set(made.rooms) == {1, 2}
    assert made.age.isna().all() and made.price.mean() < 0.7 * HOMES.price.mean()
    assert made.duplicated().mean() < 0.01


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"town": "west"}, "no category 'west'.*north"),
        ({"city": "north"}, "no column 'city'"),
        ({"rooms": "many"}, "'rooms' should hold numbers"),
        ({"rooms": 17}, "Only 0 of"),
    ],
)
def test_where_names_its_mistake(model, where, message):
    with pytest.raises(ValueError, match=message):
        model.sample(5, where=where)


def test_a_saved_model_samples_the_same_and_trains_on_alike(tmp_path):
    model = small(jit_compile=False)
    model.fit(HOMES, steps_per_epoch=3, verbose=0)
    model.save(tmp_path / "gan.keras")
    twin = keras.saving.load_model(tmp_path / "gan.keras")
    assert_frame_equal(twin.sample(50, 0), model.sample(50, 0))
    model.fit(HOMES, steps_per_epoch=4, verbose=0)
    for _ in range(2):
        twin.fit(HOMES[HOMES.columns[::-1]], steps_per_epoch=2, verbose=0)
    assert_frame_equal(twin.sample(50, 0), model.sample(50, 0))
    assert not [x for x in zipfile.ZipFile(tmp_path / "gan.keras").namelist() if "pkl" in x]


def test_later_rows_are_read_by_name_whatever_categories_they_show(model):
    north = (UNSEEN.town != "=port").to_numpy()
    np.testing.assert_allclose(model.logits(UNSEEN[north]), model.logits(UNSEEN)[north], atol=1e-5)
    assert np.isfinite(model.test_on_batch(UNSEEN[:64])).all()
    with pytest.raises(ValueError, match="'town' has values that the model does not know"):
        model.logits(UNSEEN.assign(town=UNSEEN.town.str.upper()))
    with pytest.raises(ValueError, match="no column 'age'"):
        model.logits(UNSEEN.drop(columns="age"))
    with pytest.raises(ValueError, match="Pass a DataFrame"):
        model.logits(np.zeros((4, 7)))


def test_what_a_table_cannot_do_says_why(model, tmp_path):
    noise = np.zeros((1, *model.latent_shape))
    assert model.generate(noise).shape == (1, 7)
    for attempt in (lambda: model.export(tmp_path / "x"), lambda: model.predict(noise)):
        with pytest.raises(ValueError, match="^A table's rows.*model.sample"):
            attempt()
    with pytest.raises(ValueError, match="where="):
        kc.CalibratedGAN(condition="classes").adapt(HOMES, HOMES.town)
    with pytest.raises(ValueError, match="Train a new model"):
        kc.CalibratedGAN(start_from=model)


def test_networks_of_your_own_take_a_frame_of_numbers_as_vectors():
    model = tiny.gan()
    tiny.fit(model, pd.DataFrame(tiny.points()))
    assert isinstance(model.sample(3), np.ndarray)
    with pytest.raises(ValueError, match="'town' does not hold numbers"):
        tiny.fit(tiny.gan(), HOMES)


def test_fit_without_a_budget_takes_the_recipes_steps(monkeypatch):
    assert [kc.recipes.Table().default_steps(x) for x in (100, 2000, 10**6)] == [500, 2710, 20_000]
    monkeypatch.setattr(kc.recipes.Table, "default_steps", lambda self, size: 5)
    model = small(jit_compile=False)
    model.fit(HOMES[:128], verbose=0)
    model.fit(HOMES[:128], epochs=1, verbose=0)
    model.train_on_batch(HOMES[:64])
    assert model.steps_done == 5 + 2 + 1


def test_fading_shrinks_steps_and_leaves_the_rate_a_number():
    optimizer, _ = kc.recipes.Table(fading=(2, 1), generator_rate=0.1).optimizers()
    weight, places = keras.Variable(0.0), [0.0]
    for _ in range(9):
        optimizer.apply([keras.ops.ones(())], [weight])
        places.append(float(weight.numpy()))
    np.testing.assert_allclose(-np.diff(places)[[0, 2, 4, 8]], [0.1, 0.1, 0.05, 0.025], rtol=1e-3)
    optimizer.learning_rate = 0.5


def test_scores_tell_real_rows_from_shuffled_columns_and_from_copies():
    rng, evaluator = (
        np.random.default_rng(0),
        kc.evaluation.Evaluator(HOMES, held_out=UNSEEN, target="sold"),
    )
    shuffled = pd.DataFrame({name: rng.permutation(x) for name, x in HOMES.items()})
    fresh, mixed, copied = map(evaluator.score, (tiny.homes(2000, seed=2), shuffled, HOMES))
    assert mixed["shape_error"] == copied["trend_error"] == 0 and 0 < fresh["shape_error"] < 3
    assert mixed["trend_error"] > fresh["trend_error"] + 2
    assert fresh["detector_auc"] < 0.57 and mixed["detector_auc"] > 0.75
    assert fresh["utility"] > 0.68 and mixed["utility"] < 0.6
    assert 45 < fresh["nearer_to_training"] < 55 and copied["nearer_to_training"] > 60
    assert fresh.better["utility"] == "higher" and fresh.better["detector_auc"] == "lower"


def test_utility_of_a_number_is_r_squared_beside_real_datas():
    result = kc.evaluation.evaluate(UNSEEN, HOMES, scores="utility", target="price")
    assert 0.6 < result["utility"] < 0.95 and 0.6 < result.real_data["utility"] < 0.95


@pytest.mark.parametrize(
    ("generated", "real", "options", "message"),
    [
        (tiny.points(), HOMES, {}, "must be one too"),
        (HOMES, tiny.points(), {}, "samples are a table"),
        (HOMES, HOMES, {"scores": "utility"}, "needs `target`"),
        (HOMES, HOMES, {"scores": "precision"}, "not for tables"),
        (HOMES, HOMES, {"target": "cost"}, "no column 'cost'"),
        (tiny.points(), tiny.points(), {"target": "a"}, "are for tables"),
    ],
)
def test_scores_refuse_what_does_not_go_together(generated, real, options, message):
    with pytest.raises(ValueError, match=message):
        kc.evaluation.evaluate(generated, real, **options)


def test_the_copying_check_finds_rows_with_a_changed_cell(model):
    report = kc.evaluation.check_copying(HOMES[:200].assign(price=HOMES.price + 1), HOMES, UNSEEN)
    assert report.suspicious and (report.samples.listed == report.neighbors.listed).all()
    assert kc.plots.closest_pairs(report).axes
    assert not kc.evaluation.check_copying(model, HOMES, UNSEEN).suspicious


@pytest.mark.reference
def test_shape_and_trend_agree_with_sdmetrics():
    from sdmetrics.column_pairs import ContingencySimilarity, CorrelationSimilarity
    from sdmetrics.single_column import KSComplement, TVComplement

    real, made = (
        x.drop(columns="listed") for x in (HOMES, UNSEEN.assign(price=UNSEEN.price * 1.3))
    )
    numbers = {"rooms", "price", "garden", "age"}
    shapes = [
        (KSComplement if x in numbers else TVComplement).compute(real[x], made[x]) for x in real
    ]
    trends = []
    for index, first in enumerate(real):
        for second in real.columns[:index]:
            pair, binned = [x[[first, second]] for x in (real, made)], numbers & {first, second}
            trends.append(
                CorrelationSimilarity.compute(*pair)
                if len(binned) == 2
                else ContingencySimilarity.compute(*pair, continuous_column_names=[*binned])
            )
    result = kc.evaluation.evaluate(made, real, scores=["shape_error", "trend_error"])
    assert list(result.values()) == pytest.approx(
        [100 - 100 * np.mean(x) for x in (shapes, trends)]
    )


def test_the_command_line_goes_from_a_file_to_a_scored_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, rows in (("homes", HOMES), ("unseen", UNSEEN)):
        rows = rows.assign(
            owner=[f"person {x}" for x in rows.index], zip=rows.rooms.map("0{}".format)
        )
        rows.to_csv(f"{name}.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    assert main(["train", "homes.csv"]) == 1
    assert "--drop owner" in capsys.readouterr().err and not (tmp_path / "run").exists()
    train = ["train", "homes.csv", "--drop", "owner", "--categorical", "rooms", "--width", "8"]
    assert main([*train, "--steps", "3", "--no-calibrate"]) == 0
    assert "dates from 2020-01" in (said := capsys.readouterr().out) and "5 categories" in said
    assert main([*train, "--steps", "6"]) == 0 and (tmp_path / "run/samples.png").exists()
    assert "Resuming at step 3" in capsys.readouterr().out

    wanted = ["--where", "town==port", "sold=True", "--count", "40", "--seed", "0"]
    for name in ("rows.csv", "rows.tsv", "rows.parquet"):
        assert main(["sample", "run", *wanted, "--out", name]) == 0
        rows = kc.data.read_table(name)
        assert len(rows) == 40 and set(rows.town) == {"=port"} and rows.sold.all()
        assert rows.zip.str.startswith("0").all() and "owner" not in rows
    text = (tmp_path / "rows.csv").read_text()
    assert "\n'=port," in text and "00:00" not in text
    assert main(["sample", "run", "--refine", "--out", "refined.csv"]) == 0
    assert main(["sample", "run", "--out", "columns.png"]) == 0
    assert main(["export", "run", "--out", "generator"]) == 1
    capsys.readouterr()
    score = ["--real", "homes.csv", "--held-out", "unseen.csv", "--target", "sold", "--json"]
    for generated in ("run", "refined.csv"):
        assert main(["evaluate", generated, *score]) == 0
        found = json.loads(capsys.readouterr().out)
        assert len(found["scores"]) == 5 and not found["copying"]["suspicious"]


def test_a_timed_run_on_a_small_table_ends_before_it_memorises(tmp_path, monkeypatch):
    monkeypatch.setattr(kc.recipes.Table, "most_steps", lambda self, size: 4)
    settings = kc.runs.Settings(width=8)
    assert (
        kc.runs.train(HOMES[:100], tmp_path, settings, minutes=5, calibrate=False).steps_done == 4
    )


def test_missed_examples_of_a_table_are_its_rows():
    model = kc.CalibratedGAN(architecture=kc.recipes.Table(width=8), seed=0)
    model.compile()
    model.fit(HOMES, steps_per_epoch=2, verbose=0)
    model.calibrate(HOMES, steps=20)
    missed, log_ratios = kc.density_ratio.missed_examples(model, HOMES, count=5)
    top = np.argsort(-model.log_density_ratio(HOMES), kind="stable")[:5]
    pd.testing.assert_frame_equal(missed, HOMES.iloc[top].reset_index(drop=True))
