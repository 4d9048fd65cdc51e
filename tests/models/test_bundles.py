"""Models as they are saved: MLflow's folders and registry, archives, pickles with their own modules, and ONNX."""

import io
import json
import pickle
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import joblib
import mlflow
import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from monitor import LossExplainer
from monitor.errors import InputError
from monitor.models import files
from monitor.models.files import ModelNotFoundError
from monitor.models.loading import load_model, model_hash
from monitor.scoring.patterns import available_versions
from tests.support.zoo import complete, fitted, patients, traffic

FRAME, LABELS = patients(200, seed=5)
NUMBERS = complete(FRAME)
QUICKLY = {"pip_requirements": []}
pytestmark = pytest.mark.filterwarnings("ignore")


def predictions(source, rows, **options):
    return LossExplainer(load_model(source, **options), rows[:5]).score(rows).prediction[:, 0]


def packed(path, members):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize(
    ("flavour", "name"), [("xgboost", "xgboost stopped"), ("lightgbm", "lightgbm"), ("catboost", "catboost numbers")]
)
def test_an_mlflow_folder_gives_its_models_predictions(flavour, name, tmp_path):
    model, rows = fitted(name), traffic(name, 20, seed=2)[0][2:]
    rows = rows.assign(room=rows.room.cat.remove_categories("new")) if "room" in rows else rows
    getattr(mlflow, flavour).save_model(getattr(model, "booster_", model), str(tmp_path / "m"), **QUICKLY)
    assert_allclose(predictions(tmp_path / "m", rows), model.predict(rows), atol=1e-5)


def test_an_mlflow_pickle_needs_trust_and_its_signature_names_a_bare_arrays_columns(tmp_path):
    model = Ridge().fit(NUMBERS.to_numpy(), LABELS["number"])
    signature = mlflow.models.infer_signature(NUMBERS)
    mlflow.sklearn.save_model(model, tmp_path / "m", serialization_format="cloudpickle", signature=signature, **QUICKLY)
    with pytest.raises(InputError, match="trusted_pickle"):
        load_model(tmp_path / "m")
    found = predictions(tmp_path / "m", NUMBERS.iloc[:, ::-1], trusted_pickle=True)
    assert_allclose(found, model.predict(NUMBERS.to_numpy()))


def test_an_mlflow_python_function_is_a_black_box_that_needs_trust(tmp_path):
    class Doubled(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input):
            return 2 * model_input.dose + model_input.flag

    signature = mlflow.models.infer_signature(NUMBERS.astype({"flag": "int32", "age": "float32"}))
    mlflow.pyfunc.save_model(tmp_path / "m", python_model=Doubled(), signature=signature, **QUICKLY)
    with pytest.raises(InputError, match="trusted_pickle"):
        load_model(tmp_path / "m")
    found = predictions(tmp_path / "m", NUMBERS.astype(float), trusted_pickle=True)
    assert_allclose(found, 2 * NUMBERS.dose + NUMBERS.flag)
    assert model_hash("m", tmp_path) == model_hash("m", tmp_path)


def test_versions_of_a_real_registry_are_read_and_one_that_is_not_there_yet_is_told_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    with pytest.raises(InputError, match="set MLFLOW_TRACKING_URI"):
        load_model("models:/fares/1")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'registry.db'}")
    with pytest.raises(ModelNotFoundError, match="has no models:/fares/1"):
        model_hash("models:/fares/1", tmp_path)
    for name in ("lightgbm", "lightgbm dart"):
        with mlflow.start_run():
            mlflow.lightgbm.log_model(fitted(name).booster_, name="m", registered_model_name="fares", **QUICKLY)
    assert_allclose(predictions("models:/fares/2", FRAME), fitted("lightgbm dart").predict(FRAME))
    assert len({model_hash(f"models:/fares/{version}", tmp_path) for version in (1, 1, 2)}) == 2
    for source, message in [("models:/fares/3", "has no"), ("models:/fares@champion", "no numbered version")]:
        with pytest.raises(ModelNotFoundError, match=message):
            load_model(source)


def test_an_archive_may_hold_a_file_or_an_mlflow_folder_among_other_things(tmp_path):
    text = fitted("lightgbm").booster_.model_to_string().encode()
    manifest = b"flavors: {lightgbm: {data: b.lgb}}"
    for members in [
        {"./model": text, "code/inference.py": b"x = 1", "metrics.json": b"{}"},
        {"m/MLmodel": manifest, "m/a.lgb": text[:-500], "m/b.lgb": text},
    ]:
        found = predictions(packed(tmp_path / "model.tar.gz", members), FRAME)
        assert_allclose(found, fitted("lightgbm").predict(FRAME))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"model.pkl": pickle.dumps(1)}, r"model\.tar\.gz/model\.pkl is a pickle"),
        ({"a": b"tree\n", "b": b"tree\n"}, r"several model files \(a, b\)"),
        ({"notes.txt": b"hello"}, r"no model file of a known kind \(notes\.txt\)"),
        ({"../escaped": b"tree\n"}, "outside the archive"),
        ({"MLmodel": b"flavors: {lightgbm: {data: ../escaped}}"}, "outside its folder"),
        ({"MLmodel": b"["}, "cannot be read"),
        ({"large": bytes(5000)}, "over the limit"),
    ],
)
def test_an_archive_without_one_safe_model_is_refused(members, message, tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "scratch"))
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 4000)
    with pytest.raises(InputError, match=message):
        load_model(packed(tmp_path / "model.tar.gz", members))
    assert not list((tmp_path / "scratch").iterdir())


def test_a_pickle_finds_its_module_beside_the_config_and_one_from_a_script_is_told_what_to_do(tmp_path):
    (tmp_path / "own_pricing.py").write_text("def doubled(rows):\n    return 2 * rows.dose\n")
    script = "import pickle, own_pricing\ndef tripled(rows): pass\n"
    script += "for f in (own_pricing.doubled, tripled): open(f.__name__, 'wb').write(pickle.dumps(f))"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    (tmp_path / "models").mkdir()
    (tmp_path / "doubled").rename(tmp_path / "models" / "doubled")
    options = {"trusted_pickle": True, "features": ["dose"]}
    with pytest.raises(InputError, match=r"needs the module own_pricing.*beside the config"):
        load_model(tmp_path / "models" / "doubled", **options)
    assert_allclose(predictions("models/doubled", FRAME, folder=tmp_path, **options), 2 * FRAME.dose)
    with pytest.raises(InputError, match=r"needs tripled, which was defined in the training script.*cloudpickle"):
        load_model("tripled", folder=tmp_path, **options)


def test_a_compressed_pickle_is_not_taken_for_an_archive(tmp_path):
    joblib.dump(fitted("ridge"), tmp_path / "model.gz")
    assert_allclose(predictions(tmp_path / "model.gz", NUMBERS, trusted_pickle=True), fitted("ridge").predict(NUMBERS))


@pytest.mark.parametrize(("label", "zipmap"), [("number", None), ("flag", True), ("flag", False), ("class", True)])
def test_an_onnx_file_gives_the_values_of_the_model_that_it_was_made_from(label, zipmap, tmp_path):
    rows, labels = NUMBERS.astype(np.float32), LABELS[label]
    model = (Ridge() if zipmap is None else LogisticRegression()).fit(rows.to_numpy(), labels)
    graph = to_onnx(model, rows.to_numpy()[:1], target_opset=21, options=None if zipmap is None else {"zipmap": zipmap})
    (tmp_path / "m").write_bytes(graph.SerializeToString())
    found, wanted = (LossExplainer(each, rows[:4]).explain(rows[4:9], labels[4:9]) for each in (tmp_path / "m", model))
    assert_allclose(found.values, wanted.values, atol=1e-4)


def test_an_onnx_file_with_an_input_for_each_column_gets_text_as_text(tmp_path):
    rows = pd.DataFrame({"store": FRAME.ward.astype(str), "dose": FRAME.dose.astype(np.float32)})
    encoder = make_column_transformer((OneHotEncoder(), ["store"]), remainder="passthrough")
    model = make_pipeline(encoder, Ridge()).fit(rows, LABELS["number"])
    (tmp_path / "m").write_bytes(to_onnx(model, rows[:1], target_opset=21).SerializeToString())
    assert_allclose(predictions(tmp_path / "m", rows.astype({"store": float})), model.predict(rows), atol=1e-5)


def save_with_side_file(path, weight):
    ends = [onnx.helper.make_tensor_value_info(name, 1, [None, width]) for name, width in (("x", 2), ("y", 1))]
    # Its first byte is that of a pickle.
    weights = onnx.numpy_helper.from_array(np.array([[np.float32(1 + 2**-16)], [weight]], "float32"), "w")
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("MatMul", ["x", "w"], ["y"])], "g", ends[:1], ends[1:], [weights]
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=9)
    path.parent.mkdir()
    onnx.save(model, path, save_as_external_data=True, size_threshold=0, location="weights.bin")


def test_an_onnx_file_finds_its_weights_beside_it_and_they_count_in_its_hash(tmp_path):
    first, second = tmp_path / "first" / "m.onnx", tmp_path / "second" / "m.onnx"
    save_with_side_file(first, 2)
    save_with_side_file(second, 3)
    assert first.read_bytes() == second.read_bytes()
    assert model_hash(str(first), tmp_path) != model_hash(str(second), tmp_path)
    with tarfile.open(tmp_path / "model.tar.gz", "w:gz") as archive:
        archive.add(first.parent, ".")
    rows = pd.DataFrame({"a": [0.0, 0.0], "b": [1.0, 5.0]})
    for source in (first, tmp_path / "model.tar.gz"):
        assert_allclose(LossExplainer(source, rows, task="regression").score(rows).prediction[:, 0], [2, 10])
    (second.parent / "weights.bin").unlink()
    with pytest.raises(InputError, match="cannot be read"):
        load_model(second)


def test_the_versions_in_unity_catalog_are_found_although_it_has_no_latest_ones(tmp_path, monkeypatch):
    class Catalog(BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            status, answer = 404, {"error_code": "NOT_FOUND", "message": "No such version."}
            if path.endswith("/models/main.ml.fares/versions"):
                numbers, more = ([9], {}) if "page_token" in query else ([10, 2], {"next_page_token": "more"})
                named = {"catalog_name": "main", "schema_name": "ml", "model_name": "fares", "status": "READY"}
                status, answer = 200, {"model_versions": [{**named, "version": k} for k in numbers], **more}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Catalog) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'tracking.db'}")
        monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"uc:http://127.0.0.1:{server.server_port}")
        try:
            assert available_versions("models:/main.ml.fares/{version}", tmp_path) == ["9", "10"]
            assert available_versions("models:/main.ml.other/{version}", tmp_path) == []
        finally:
            server.shutdown()
