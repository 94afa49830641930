import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

import eosin
from eosin.core.errors import EosinError
from eosin.metrics.association import compare_groups, correlate, hazard_ratios, kaplan_meier
from eosin.metrics.cox import fit_cox

PATIENTS = 80


def study(seed=0, images=3, noise=5):
    """`signal` follows the stage and shortens survival. All else is noise, shared by a patient."""
    rng, ids = np.random.default_rng(seed), [f"P{number:02}" for number in range(PATIENTS)]
    risk = rng.normal(size=PATIENTS)
    death, end = rng.exponential(30 * np.exp(-risk)), rng.uniform(10, 90, PATIENTS)
    stage = np.digitize(risk + rng.normal(0, 0.5, PATIENTS), [-1, 0, 1])
    clinical = {
        "Patient ID": ids,
        "stage": np.take(["Stage I", "Stage IIA", "Stage IIB", "Stage IV"], stage),
        "sex": rng.choice(["F", "M", "f", "N/A"], PATIENTS),
        "age": rng.integers(40, 90, PATIENTS),
        "site": rng.integers(1, 4, PATIENTS),
        "OS_MONTHS": np.minimum(death, end).round(1),
        "OS_STATUS": np.where(death < end, "1:DECEASED", "0:LIVING"),
    }
    values = np.column_stack([risk, rng.normal(size=(PATIENTS, noise))]).repeat(images, axis=0)
    measured = pd.DataFrame(values + rng.normal(0, 0.2, values.shape)).add_prefix("noise")
    paths = [f"/data/{one}_{image}.png" for one in ids for image in range(images)]
    measured = measured.rename(columns={"noise0": "signal"}).assign(path=paths)
    return measured, pd.DataFrame(clinical)


def test_the_command_finds_what_was_planted_and_nothing_else(cli, tmp_path):
    measured, clinical = study()
    measured.rename(columns={"signal": "=<i>"}).to_csv(tmp_path / "features.csv", index=False)
    clinical[1:].to_csv(tmp_path / "clinical.csv", index=False, sep=";", decimal=",")
    out = tmp_path / "out"
    said = cli("associate", tmp_path, "--table", tmp_path / "clinical.csv", "-o", out)
    assert "In 79 patients, 2 of 30 tests" in said
    assert "Left out 3 rows (/data/P00_0.png" in said
    table = pd.read_csv(out / "associations.csv")
    found = table[table["significant"]].set_index("variable")
    assert set(found["measurement"]) == {"'=<i>"}
    assert found.loc["OS_MONTHS", "low"] < np.e < found.loc["OS_MONTHS", "high"]
    assert found.loc["stage", "contrast"] == "Stage I < Stage IIA < Stage IIB < Stage IV"
    tests = table.groupby("variable")["test"].first()
    assert list(tests[["sex", "age", "site"]]) == ["Mann-Whitney", "Spearman", "Kruskal-Wallis"]
    page = (out / "report.html").read_text()
    assert "Higher =&lt;i&gt; goes with shorter OS_MONTHS" in page
    assert len(pd.read_csv(out / "patients.csv")) == 79
    with pytest.raises(EosinError, match="--overwrite"):
        eosin.associate(measured, clinical, out)


@pytest.mark.parametrize("seed", range(3))
def test_noise_gives_no_findings_however_many_images_a_patient_has(seed):
    measured, clinical = study(seed, images=12, noise=25)
    assert not eosin.associate(measured.drop(columns="signal"), clinical)["significant"].any()


def test_p_values_of_noise_are_not_too_small():
    rng, each = np.random.default_rng(0), np.arange(16)
    values, twice = rng.normal(size=(16, 20_000)), np.r_[each, each[:6]]
    repeated = 3 * values[twice] + rng.normal(size=(22, 20_000))
    rare = (rng.random((200, 20_000)) < 0.01) * 1.0
    for found in (
        compare_groups(values, each % 2, each),
        compare_groups(values, each % 3, each),
        correlate(values, each, each),
        compare_groups(repeated, np.r_[each % 2, 1 - each[:6] % 2], twice),
        compare_groups(rare, (np.arange(200) < 4) * 1, np.arange(200)),
    ):
        assert (found["p"] < 0.05).mean() < 0.06
        assert (found["p"] < 0.002).mean() < 0.003


def test_effects_and_p_values_agree_with_the_libraries():
    rng, each = np.random.default_rng(1), np.arange(300)
    x, y = rng.normal(size=(2, 300))
    x += each % 2 / 4 + y / 8
    two, expected = compare_groups(x[:, None], each % 2, each), stats.mannwhitneyu(x[1::2], x[::2])
    assert two["effect"][0] == pytest.approx(2 * expected.statistic / 150**2 - 1)
    assert two["p"][0] == pytest.approx(expected.pvalue, rel=0.05)
    three = compare_groups(x[:, None], each % 3, each)
    assert three["effect"][0] == pytest.approx(stats.kruskal(x[::3], x[1::3], x[2::3])[0] / 299)
    rho = correlate(x[:, None], y, each)
    assert list(rho.loc[0, ["effect", "p"]]) == pytest.approx([*stats.spearmanr(x, y)], rel=0.1)
    times, events = rng.exponential(np.exp(-y / 2)), each % 4 > 0
    ratio = np.exp(PHReg(times, stats.zscore(y)[:, None], events).fit().params[0])
    assert hazard_ratios(y[:, None], times, events)["effect"][0] == pytest.approx(ratio, rel=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_cox_agrees_with_statsmodels_when_times_are_tied(seed):
    rng = np.random.default_rng(seed)
    values, events = rng.normal(size=(40, 3)), rng.random(40) < 0.7
    times = rng.exponential(3 * np.exp(values[:, 0])).round()
    for column, *found in zip(values.T, *fit_cox(values, times, events), strict=True):
        model, zero = PHReg(times, column[:, None], events, ties="efron"), np.zeros(1)
        fitted, score = model.fit(), model.score(zero)[0] ** 2 / -model.hessian(zero)[0, 0]
        assert found == pytest.approx([fitted.params[0], fitted.bse[0], score], rel=1e-5)


def test_the_interval_of_cliffs_delta_covers_the_truth():
    values = np.random.default_rng(0).normal(size=(30, 4000)) + (np.arange(30) < 10)[:, None]
    found = compare_groups(values, (np.arange(30) < 10) * 1, np.arange(30))
    true = 2 * stats.norm.cdf(0.5**0.5) - 1
    assert 0.93 < ((found["low"] < true) & (true < found["high"])).mean() < 0.98


def test_kaplan_meier_worked_by_hand():
    times, alive = kaplan_meier(np.array([1.0, 2, 3, 4]), np.array([True, False, True, False]))
    assert (list(times), list(alive)) == ([0, 1, 2, 3, 4], [1, 0.75, 0.75, 0.375, 0.375])


def test_every_way_of_joining_gives_the_same_result():
    measured, clinical = study(noise=0)
    clinical = clinical[["Patient ID", "stage"]]
    own = measured["path"].str[6:9]
    per_image = clinical.set_index("Patient ID").loc[own].reset_index()
    per_image["name"] = measured["path"].str[6:-4]
    numbered = clinical.assign(**{"Patient ID": range(PATIENTS)})
    results = [
        eosin.associate(measured, clinical),
        eosin.associate(measured, per_image[::-1]),
        eosin.associate(measured, numbered, patient=r"P(\d+)"),
        eosin.associate(measured.assign(patient=own.str.lower(), path="x"), clinical),
        eosin.associate(measured, clinical.set_axis(["who", "stage"], axis=1), patient="who"),
    ]
    for result in results:
        assert result.attrs["patients"] == PATIENTS
        assert list(result["p"]) == pytest.approx(list(results[0]["p"]))
    unknown = eosin.associate(measured, per_image[["name", "stage"]])
    assert "per image, not per patient" in unknown.attrs["headline"]


def test_what_cannot_be_read_safely_is_refused():
    measured, clinical = study(noise=0)
    coded = clinical.assign(OS_STATUS=1 + (clinical["OS_STATUS"] != "0:LIVING"))
    for table, options, message in [
        (coded, {}, "--event 'OS_STATUS=2'"),
        (clinical.assign(OS_MONTHS=-clinical["OS_MONTHS"]), {}, "negative"),
        (pd.concat([clinical, clinical[:1].assign(age=1)]), {}, "several rows for P00"),
        (clinical[:4], {}, "Only 4 patients"),
        (clinical.assign(**{"Patient ID": "Q"}), {}, "No column"),
        (clinical, {"variables": ["stag"]}, "Did you mean 'stage'"),
        (clinical, {"time": "age"}, "one --event"),
    ]:
        with pytest.raises(EosinError, match=message):
            eosin.associate(measured, table, **options)
    told = eosin.associate(measured, coded, time="os months", event="OS_STATUS=2")
    assert list(told["p"]) == list(eosin.associate(measured, clinical)["p"])
    uncensored = eosin.associate(measured, clinical.drop(columns="OS_STATUS"))
    assert "OS_MONTHS" not in set(uncensored["variable"])


def test_deaths_and_last_visits_in_two_columns_are_one_time():
    measured, clinical = study(noise=0)
    died, times = clinical["OS_STATUS"] != "0:LIVING", clinical["OS_MONTHS"]
    tcga = clinical[["Patient ID"]].assign(
        vital_status=np.where(died, "Dead", "Alive"),
        days_to_death=times.astype(str).where(died, "'--"),
    )
    with pytest.raises(EosinError, match="empty for every patient without the event"):
        eosin.associate(measured, tcga)
    both = eosin.associate(measured, tcga.assign(days_to_last_follow_up=times.where(~died, 0)))
    one = eosin.associate(measured, clinical, variables=["os months"])
    assert list(both["effect"]) == list(one["effect"])


def test_object_numbers_are_not_taken_for_patients():
    nuclei = pd.DataFrame({"object": range(20), "area": np.arange(20.0)})
    with pytest.raises(EosinError, match="a row per image"):
        eosin.associate(nuclei, pd.DataFrame({"patient": range(20), "age": range(20)}))


def test_a_table_as_registries_write_it_gives_the_clean_result():
    measured, clean = study(noise=0)
    clean.loc[:5, ["age", "OS_MONTHS"]] = np.nan
    clean.loc[6, "age"] = 95
    typed = clean.fillna(-999).astype(str).replace({"age": {"95.0": ">89"}})
    typed.loc[::2, "sex"] = typed["sex"].replace({"M": "Male", "F": "Female"})
    found, expected = (eosin.associate(measured, table) for table in (typed, clean))
    assert list(found["p"]) == pytest.approx(list(expected["p"]))


def test_being_alive_is_not_taken_for_the_event():
    measured, clinical = study(noise=0)
    clinical["Alive"] = (clinical.pop("OS_STATUS") == "0:LIVING").astype(int)
    with pytest.raises(EosinError, match="Say which is the event"):
        eosin.associate(measured, clinical, time="OS_MONTHS", event="Alive")
