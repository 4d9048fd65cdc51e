import numpy as np
import pandas as pd
import pytest
from lime.lime_image import LimeImageExplainer
from lime.lime_text import LimeTextExplainer
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from monitor import LossExplainer
from monitor.errors import InputError
from monitor.explain import Case, column_lime, image_lime, text_lime
from monitor.explain.plots.style import save

WORDS = ["refund", "thanks", "the", "parcel", "came", "today", "blue", "box", "please", "order"]
TEXT = "the parcel came, thanks; the blue box needs a refund"


@pytest.fixture(scope="module")
def tickets():
    rng = np.random.default_rng(0)
    texts = pd.Series([" ".join(rng.choice(WORDS, 5, replace=False)) for _ in range(1500)])
    margin = 4 * texts.str.contains("refund") - 2 * texts.str.contains("thanks") - 1
    return texts, np.where(rng.random(len(texts)) < 1 / (1 + np.exp(-margin)), "angry", "calm")


def test_the_planted_words_get_the_weights_that_the_lime_package_gives(tickets):
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(*tickets)
    ours = text_lime(model, TEXT)
    ranked = sorted(ours.values, key=ours.values.get)
    assert (ranked[0], ranked[-1], ours.of) == ("thanks", "refund", "probability of class angry")
    theirs = LimeTextExplainer(random_state=0).explain_instance(TEXT, model.predict_proba, labels=[0])
    assert ours.values == pytest.approx(dict(theirs.as_list(0)), abs=0.01)
    assert (ours.base, ours.r2) == pytest.approx((theirs.intercept[0], theirs.score), abs=0.01)
    assert text_lime(model, TEXT, of_class="calm").values["refund"] == pytest.approx(-ours.values["refund"])


def test_a_text_column_of_a_pipeline_is_explained_on_the_models_own_scale(tickets):
    rows = pd.DataFrame({"body": tickets[0], "age": np.arange(len(tickets[0])) % 7.0})
    steps = make_column_transformer((CountVectorizer(), "body"), remainder="passthrough")
    model = make_pipeline(steps, LogisticRegression()).fit(rows, tickets[1])
    case = Case(LossExplainer(model, rows.head(20)), rows.head(1).assign(body=TEXT))
    truth = dict(zip(model[0].transformers_[0][1].get_feature_names_out(), model[1].coef_[0], strict=False))
    found = column_lime(case)
    assert found.of == "log-odds of class calm"
    assert found.values == pytest.approx({w: truth.get(w, 0) * TEXT.count(w) for w in found.values}, abs=0.03)
    with pytest.raises(InputError, match="no text in 'age'"):
        column_lime(case, "age")


def test_words_with_combining_marks_stay_whole_and_an_empty_text_is_refused():
    def model(texts):
        return [float("हिन्दी" in text) for text in texts]

    assert text_lime(model, "यह हिन्दी है", samples=500).values == pytest.approx({"यह": 0, "हिन्दी": 1, "है": 0}, abs=0.05)
    with pytest.raises(InputError, match="different words, not 0"):
        text_lime(model, " ?! ")


def redness(images):
    """The chance of class 1 rises with the red in one square, and falls with the green in another."""
    margin = 6 * images[:, 8:16, 8:16, 0].mean(axis=(1, 2)) - 2 * images[:, 24:32, 32:40, 1].mean(axis=(1, 2)) - 2
    return np.column_stack([1 / (1 + np.exp(margin)), 1 / (1 + np.exp(-margin))])


@pytest.fixture(scope="module")
def image():
    pixels = np.random.default_rng(0).uniform(0.1, 0.2, (48, 48, 3))
    pixels[8:16, 8:16, 0] = pixels[24:32, 32:40, 1] = 1
    return pixels


def test_the_planted_patches_get_the_weights_that_the_lime_package_gives(image, tmp_path):
    ours = image_lime(redness, image, fill=0, features=100)
    best, worst = (int(pick(ours.values, key=ours.values.get)) for pick in (max, min))
    assert (best, worst) == (ours.segments[12, 12], ours.segments[28, 36])
    numbers, places = np.unique(ours.segments, return_inverse=True)
    theirs = LimeImageExplainer(random_state=0).explain_instance(
        image, redness, labels=[1], top_labels=None, hide_color=0, segmentation_fn=lambda _: places
    )
    assert ours.values == pytest.approx({str(numbers[k]): weight for k, weight in theirs.local_exp[1]}, abs=0.02)
    save(ours.plot(), tmp_path / "fit.svg", "svg")
    assert "adds to the output of class 1" in (tmp_path / "fit.svg").read_text(encoding="utf-8")


def test_a_grey_image_of_bytes_whose_texture_matters():
    pixels = np.full((32, 32), 100, np.uint8)
    pixels[8:16:2, 16:24] = 200
    grid = np.add.outer(np.arange(32) // 8 * 4, np.arange(32) // 8)
    found = image_lime(lambda images: images.std(axis=(1, 2)), pixels, segments=grid, features=1, samples=200)
    assert [name for name, weight in found.values.items() if weight] == ["6"]
    assert image_lime(lambda images: images.std(axis=(1, 2)), pixels, samples=200).segments.shape == (32, 32)
    with pytest.raises(InputError, match=r"not \(3, 32, 32\)"):
        image_lime(redness, np.zeros((3, 32, 32)))
