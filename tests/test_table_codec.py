"""The table codec alone. Random outputs stand in for a generator: no value may be impossible."""

import datetime
import json

import numpy as np
import pandas as pd
import pytest
import tiny

import keras_calgan as kc
from keras_calgan import saved_state
from keras_calgan.data.sources import as_source
from keras_calgan.data.survey import survey

RNG = np.random.default_rng(0)
N = 600


def learned(frame, **options):
    """A codec for the frame, after a trip through its saved state."""
    codec, store = kc.data.Tables(**options), {}
    codec.adapt(survey(as_source(frame)))
    saved_state.write(store, codec.get_state())
    (twin := kc.data.Tables()).set_state(saved_state.read(store))
    return twin


def invented(codec, count=20_000):
    """Rows from outputs that are far from normal, and know nothing of the table."""
    rng = np.random.default_rng(1)

    def outputs(count):
        return rng.lognormal(0.5, 1, (count, *codec.network_shape)).astype("float32")

    codec.follow(1000, outputs)
    return codec.present(codec.from_network(outputs(count)))


def gapped(values, dtype=None):
    column = pd.Series(values, dtype=dtype)
    return column.mask(np.arange(len(column)) % 5 == 0)


DAYS = pd.Series(pd.Timestamp("2021-01-01") + pd.to_timedelta(RNG.integers(0, 700, N), "D"))
COLUMNS = {
    "uint8": RNG.integers(0, 200, N).astype("uint8"),
    "int64": RNG.integers(-5, 5, N) * 25,
    "float32": RNG.normal(size=N).round(2).astype("float32"),
    "float64": gapped(RNG.normal(1e9, 1, N)),
    "tiny": RNG.normal(0, 1e-30, N),
    "Int64": gapped(RNG.integers(0, 99, N), "Int64"),
    "arrow": gapped(RNG.integers(0, 99, N), "int32[pyarrow]"),
    "bool": RNG.random(N) < 0.2,
    "boolean": gapped(RNG.random(N) < 0.2, "boolean"),
    "text": gapped(RNG.choice(["a", "nan", "007", ""], N)),
    "string": gapped(RNG.choice(["a", "b"], N), "string"),
    "mixed": pd.Series([1, 2, "more", None] * (N // 4), dtype=object),
    "ordered": gapped(RNG.choice(["S", "M"], N), pd.CategoricalDtype(["S", "M", "L"], True)),
    "coded": pd.Categorical(RNG.choice([7, 3], N)),
    "day": gapped(DAYS),
    "zoned": (DAYS + pd.to_timedelta(RNG.integers(9, 17, N), "h")).dt.tz_localize("Europe/Paris"),
    "date": DAYS.dt.date,
    "wait": gapped(pd.to_timedelta(RNG.integers(0, 5000, N), "s")),
    "nearly_constant": np.r_[np.zeros(N - 1), 5.0],
    "constant": np.full(N, 0.1),
    "empty": np.full(N, np.nan),
    7: RNG.choice(["x", "y"], N),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_keeps_its_dtype_its_range_and_its_gaps(name):
    frame = pd.DataFrame({"first": RNG.normal(size=N), name: COLUMNS[name]})
    codec = learned(frame)
    made, real = invented(codec), frame[name]
    pd.testing.assert_series_equal(made.dtypes, frame.dtypes)
    assert made[name].isna().mean() == pytest.approx(real.isna().mean(), abs=0.015)
    values, known = made[name].dropna(), real.dropna()
    if codec.schema[1].kind == "category" or known.nunique() <= 10:
        shares = [x.astype(object).value_counts(normalize=True).to_dict() for x in (values, known)]
        assert shares[0] == pytest.approx({x: shares[1][x] for x in shares[0]}, abs=0.02)
    else:
        assert known.min() <= values.min() and values.max() <= known.max()
        assert (values <= known.sort_values().iloc[len(known) // 4]).mean() == pytest.approx(
            0.25, abs=0.03
        )
        assert type(values.iloc[0]) is type(known.iloc[0])
    assert str(name) in codec.describe()


def test_precision_steps_and_spikes_are_kept():
    cents, spiky = RNG.lognormal(3, 1, 5000).round(2), RNG.lognormal(3, 1, 5000)
    frame = pd.DataFrame({"cents": cents, "quarters": (cents * 4).round() / 4})
    frame["spiky"] = np.where(RNG.random(5000) < 0.9, 0, spiky)
    made = invented(learned(frame))
    assert (made.cents == made.cents.round(2)).all() and (made.cents != made.cents.round(1)).any()
    assert (made.quarters % 0.25 == 0).all()
    assert (made.spiky == 0).mean() == pytest.approx((frame.spiky == 0).mean(), abs=0.01)


def test_dates_keep_weekdays_hours_month_ends_and_their_order():
    days = pd.Series(RNG.choice(pd.bdate_range("2019-01-01", "2023-12-31"), 3000))
    frame = pd.DataFrame({"ordered": days + pd.to_timedelta(RNG.integers(540, 1020, 3000), "min")})
    frame["shipped"] = gapped(
        days + pd.offsets.BDay(2) + pd.to_timedelta(7 * RNG.integers(0, 3, 3000), "D")
    )
    frame["month"] = RNG.choice(pd.date_range("1950-01-01", "2000-01-01", freq="ME"), 3000)
    codec = learned(frame)
    made = invented(codec)
    assert made.ordered.dt.day_of_week.max() == made.shipped.dt.day_of_week.max() == 4
    assert made.ordered.dt.hour.between(9, 16).all() and not made.ordered.dt.second.any()
    assert not (made.shipped < made.ordered).any() and made.shipped.max() <= frame.shipped.max()
    assert made.month.dt.is_month_end.all() and made.month.nunique() > 500
    assert sorted(codec.whole_days) == ["month", "shipped"]


def test_what_one_column_decides_holds_in_every_row():
    frame = pd.DataFrame({"code": RNG.integers(0, 12, N), "married": RNG.random(N) < 0.5})
    frame["name"] = "item " + (frame.code // 2).astype(str)
    frame["wedding"] = DAYS.where(frame.married)
    frame["width"] = np.where(np.arange(N) < 4, np.nan, RNG.normal(size=N))
    frame["height"] = frame.width * 0 + RNG.normal(size=N)
    made = invented(learned(frame))
    assert (made.name == "item " + (made.code // 2).astype(str)).all()
    assert (made.wedding.notna() == made.married).all()
    assert made.width.isna().any() and (made.width.isna() == made.height.isna()).all()


def test_chance_agreements_make_no_rule():
    frame = pd.DataFrame(RNG.random((300, 60)) < 0.05)
    assert "follows" not in learned(frame).describe()


def test_rows_come_back_from_their_encoding():
    frame = tiny.homes(2000).drop(columns="listed")
    codec = learned(frame)
    back = codec.present(codec.from_network(codec.to_network(frame, np.random.default_rng(0))))
    pd.testing.assert_frame_equal(back.drop(columns="price"), frame.drop(columns="price"))
    assert np.quantile(abs(back.price - frame.price), 0.99) == 0


def test_nothing_that_one_row_has_is_stored():
    frame = pd.DataFrame({"pay": RNG.lognormal(10, 1, 100).round(2), "job": ["cook", "vet"] * 50})
    frame.loc[3] = 98_765_432.1, "astronaut"
    codec = learned(frame)
    saved_state.write(store := {}, codec.get_state())
    assert "astronaut" not in json.dumps(json.loads(store.pop("manifest").tobytes()))
    assert not np.isin(np.concatenate(list(store.values())), frame.pay).any()
    made = invented(codec)
    assert made.pay.max() < 1e7 and set(made.job) == {"cook", "vet"}


@pytest.mark.parametrize(
    ("name", "values", "advice"),
    [
        ("email", [f"{x}@example.org" for x in range(N)], "--drop email"),
        ("notes", [f"note {x}" if x < 9 else None for x in range(N)], "--drop notes"),
        ("who", pd.Categorical([f"p{x}" for x in range(N)]), "--drop who"),
        ("buyer", [f"c{x // 2}" for x in range(N)], "--categorical"),
        ("row", RNG.permutation(N) + 100, "--numeric"),
        ("phone", gapped(RNG.integers(10**9, 10**10, N)), "--numeric"),
        ("userId", RNG.integers(0, 10**5, N), "--numeric"),
        ("hash", RNG.choice([2**60, 2**61], N), "16 digits"),
        ("rate", [np.inf] + [0.0] * (N - 1), "infinite"),
        ("bin", pd.cut(RNG.random(N), 3), "astype"),
    ],
)
def test_identifiers_and_other_misfits_are_refused_by_name(name, values, advice):
    with pytest.raises(ValueError, match=f"(?s)'{name}'.*{advice}"):
        learned(pd.DataFrame({"x": RNG.normal(size=N), name: values}))


def test_quantities_pass_and_the_user_can_overrule():
    frame = pd.DataFrame({"income": RNG.lognormal(11, 1, N).round(), "year": np.arange(N)})
    frame["zone"] = RNG.choice([10, 20, 35], N)
    codec = learned(frame, numeric=["year"], categorical="zone")
    assert [column.kind for column in codec.schema] == ["number", "number", "category"]
    assert invented(codec).zone.dtype == "int64"
    with pytest.raises(ValueError, match="'income' looks like identifiers"):
        learned(frame, categorical=["income"])
    with pytest.raises(ValueError, match="no column 'zoen'. It has income, year, zone"):
        learned(frame, categorical=["zoen"])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame(np.zeros((2, 1001))), "1,000 columns"),
        (pd.DataFrame({"a": [f"v{x % 1001}" for x in range(9000)]}), "limit is 1,000"),
        (pd.DataFrame(RNG.integers(0, 900, (9000, 4)).astype(str)), "limit is 3,000"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "name of its own"),
        (pd.DataFrame({"a": [1] * 9, "b": [datetime.date.min.replace(2000)] * 9}), "nothing to"),
        (pd.DataFrame({"a": []}), "no examples"),
    ],
)
def test_limits(frame, message):
    with pytest.raises(ValueError, match=message):
        learned(frame)
