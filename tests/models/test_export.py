import shutil

import onnx
import pytest

from edgeinfer.errors import ConfigError, ModelError
from edgeinfer.models.export import export
from edgeinfer.models.prepare import prepare
from tests.tiny_models import classifier, save_classifier, scores


def test_an_export_needs_nothing_beside_it(tmp_path):
    (folder := tmp_path / "source").mkdir()
    source, output = folder / "model.onnx", tmp_path / "out/gate.model"
    onnx.save(classifier(card=None), source, save_as_external_data=True, size_threshold=0)
    source.with_suffix(".card.json").write_text('{"label_offset": 1, "crop_mode": "squash"}')
    options = {"preset": "signed", "labels": ["b", "c"]}
    original = prepare(source, **options)
    expected = scores(original, (9, 99, 199))
    export(source, output, **options)
    shutil.rmtree(folder)
    copy = prepare(output)
    assert (copy.geometry, copy.scoring) == (original.geometry, original.scoring)
    assert scores(copy, (9, 99, 199)) == pytest.approx(expected)


def test_plain_is_the_float_graph_without_a_card(tmp_path):
    export(save_classifier(tmp_path / "a.onnx"), tmp_path / "b.onnx", plain=True)
    assert (plain := onnx.load(tmp_path / "b.onnx")).graph.node == classifier().graph.node
    assert not plain.metadata_props


@pytest.mark.parametrize("options", [{"ending": ["Softmax"]}, {"dtype": "float16"}])
def test_other_graphs_have_no_plain_form(tmp_path, options):
    with pytest.raises(ModelError, match="no plain form"):
        export(save_classifier(tmp_path / "a.onnx", **options), tmp_path / "b.onnx", plain=True)
    assert not (tmp_path / "b.onnx").exists()


def test_bad_destinations_lose_nothing(tmp_path):
    source = save_classifier(tmp_path / "a.onnx")
    with pytest.raises(ConfigError, match="would lose its card"):
        export(source, source, plain=True)
    with pytest.raises(ConfigError, match="cannot be written"):
        export(source, tmp_path)
    assert prepare(source).scoring.labels[0] == "red"
