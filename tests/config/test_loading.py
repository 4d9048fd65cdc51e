import pytest

from monitor.config.loading import MAX_BYTES, load_config
from monitor.errors import InputError

CLEAN = """\
models:
  shop:
    model: model.json
    task: regression
    columns: {id: key, timestamp: at, label: größe}
    reference: {start: 2022-01-04, end: 2022-04-03}
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "monitor.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path).settings

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        "---\n" + CLEAN.replace("2022-01-04", '"2022-01-04"') + "...\n",
        CLEAN.replace("task: regression", "<<: {task: regression}  # merged"),
    ],
)
def test_other_ways_to_save_it_mean_the_same(load, saved):
    assert load(saved) == load(CLEAN)


def test_names_stay_as_they_were_typed(load):
    more = "    version: 1.10\n    features: [007, no, 2022-01-01, 1e3, =]\n    classes: [false, true]\n"
    shop = load(CLEAN + more + "    false_pages_per_year: 1e-1\n    trusted_pickle: yes\n").models["shop"]
    assert (shop.version, shop.features) == ("1.10", ("007", "no", "2022-01-01", "1e3", "="))
    assert (shop.classes, shop.false_pages_per_year, shop.trusted_pickle) == (("False", "True"), 0.1, True)


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{k}: &a{k} [*a{k - 1}, *a{k - 1}]\n" for k in range(1, 40))
MISTAKES = [
    ("", "is empty"),
    ("- a", "top level: the value should be keys with values"),
    (CLEAN.encode("cp1252"), "save it as UTF-8"),
    (CLEAN.replace("    task", "\ttask"), "line 4.*indent with spaces"),
    (CLEAN + "    task: binary\n", 'line 7.*duplicate key "task"'),
    (CLEAN + "    time_zone: UTC\n", "unknown key 'time_zone'; did you mean 'timezone'"),
    (CLEAN + "    timezone: Europe/Berln\n", "did you mean 'Europe/Berlin'"),
    (CLEAN + "    false_pages_per_year: 0,25\n", "'0,25' should be a number written like 0.25"),
    (CLEAN + "    labels_final_after_days:\n", "labels_final_after_days: there is no value"),
    (CLEAN + "    labels_final_after_days: -1\n", "'-1' should be greater than or equal to 0"),
    (CLEAN + "    features: a, b\n", r"should be a list written like \[a, b\]"),
    (CLEAN + '    version: "a\\0"\n', "NUL"),
    (CLEAN + "    version: !!python/name:os.getcwd\n", "line 7: YAML error"),
    (CLEAN.replace("    task: regression\n", ""), "at models.shop: the key 'task' is missing"),
    (CLEAN.replace("regression", "Regression"), "'Regression' should be 'regression', 'binary' or 'multiclass'"),
    (CLEAN.replace("2022-01-04", "04/01/2022"), "reference.start: '04/01/2022' should be a date written like"),
    (CLEAN.replace("2022-01-04", "2022-02-30"), "'2022-02-30' should be a date"),
    (CLEAN.replace("2022-01-04", "20220104"), "'20220104' should be a date"),
    (CLEAN.replace("2022-01-04", "0022-01-04"), "limit of ten years"),
    (CLEAN + "#" * MAX_BYTES, "limit of 1 MB"),
    (ALIASES, "once its aliases are expanded"),
    ("models: &loop [*loop]", "once its aliases are expanded"),
    ("- " * 5000 + "x", "no plain YAML"),
]


@pytest.mark.parametrize(("text", "sentence"), MISTAKES, ids=[sentence for _, sentence in MISTAKES])
def test_a_mistake_gets_one_sentence(load, text, sentence):
    with pytest.raises(InputError, match=sentence) as raised:
        load(text)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "line",
    [
        "source: {table: t, url_env: 'postgresql://me:hunter2@127.0.0.1/db'}",
        "source: {table: t, url: postgresql://me:hunter2@127.0.0.1/db",
        "source: {table: t, password: hunter2}",
        "source: {table: t, password: hunter2, password: hunter2}",
    ],
)
def test_a_pasted_password_is_not_repeated(load, line):
    with pytest.raises(InputError) as raised:
        load(f"{CLEAN}    {line}\n")
    assert "hunter2" not in str(raised.value)


def test_the_config_is_found_by_argument_then_variable_then_folder(tmp_path, monkeypatch):
    for name in ("monitor.yaml", "a.yaml", "b.yaml"):
        (tmp_path / name).write_text(CLEAN, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    assert load_config().path.name == "monitor.yaml"
    monkeypatch.setenv("MONITOR_CONFIG", "a.yaml")
    assert load_config().path.name == "a.yaml"
    assert load_config(tmp_path / "b.yaml").path.name == "b.yaml"
    with pytest.raises(InputError, match="no config at"):
        load_config(tmp_path / "c.yaml")
    with pytest.raises(InputError, match="Is a directory"):
        load_config(tmp_path)
