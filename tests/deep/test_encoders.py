import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import eosin
from eosin.core.errors import EosinError
from eosin.core.synthetic import KINDS, draw_tissue
from eosin.features.encoder import turned
from eosin.model import catalog
from eosin.model.catalog import make_step
from eosin.runtime.graphs import check_graph
from eosin.runtime.inference import Network

TILE = draw_tissue(KINDS[0], 56, 0)
ROWS = [row for row in catalog.rows() if row.role == "encoder" and row.extra]


@pytest.fixture
def load(torch):
    from eosin.deep.networks import load_network

    def network(name="pretrained", pretrained=True, **options):
        return load_network(make_step("encoder", name, options), pretrained)

    return network


def test_an_exported_transformer_gives_its_own_librarys_features(
    torch, transformer, transformer_step
):
    import transformers

    shown = transformers.AutoImageProcessor.from_pretrained(transformer)(
        TILE, do_resize=False, return_tensors="pt"
    )
    tokens = transformers.AutoModel.from_pretrained(transformer)(**shown).last_hidden_state[0]
    expected = torch.cat([tokens[0], tokens[5:].mean(0)]).detach().numpy()
    assert np.allclose(transformer_step.extract([TILE], None)[0], expected, atol=1e-4)
    check_graph(transformer_step.state["graph"])


def test_images_are_brought_to_the_encoders_own_scale(transformer_step):
    step, twice = replace(transformer_step, mpp=0.5), TILE.repeat(2, 0).repeat(2, 1)
    assert np.allclose(step.extract([twice], 0.25), step.extract([TILE], None), atol=1e-5)
    assert not np.allclose(step.extract([twice], 0.5), step.extract([TILE], None), atol=1e-3)


def test_eight_views_make_features_indifferent_to_orientation(transformer_step):
    views = [np.ascontiguousarray(turned(TILE, view)) for view in range(8)]
    assert len({view.tobytes() for view in views}) == 8
    assert np.ptp(replace(transformer_step, views=8).extract(views, None), axis=0).max() < 1e-5
    assert np.ptp(transformer_step.extract(views, None), axis=0).max() > 1e-4


def test_a_repository_with_its_own_code_loads_without_running_it(
    torch, load, transformer, tmp_path
):
    folder = shutil.copytree(transformer, tmp_path / "hibou")
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "dinov2", "auto_map": {"AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text("raise SystemExit")
    images, plain = torch.from_numpy(TILE[None]), {"mean": [0.5] * 3, "std": [0.5] * 3, "size": 56}
    expected = load(source=str(transformer), **plain)(images)
    assert torch.equal(load("hibou", source=str(folder), **plain)(images), expected)
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 2}))
    with pytest.raises(EosinError, match="would be left random"):
        load("hibou", source=str(folder))


@pytest.mark.parametrize(("name", "width"), [("uni", 64), ("virchow", 128), ("h-optimus", 64)])
def test_pathology_rows_load_a_small_network_of_their_kind(torch, load, tmp_path, name, width):
    import timm

    from eosin.deep.networks import TIMM_VARIANTS

    variant = TIMM_VARIANTS[catalog.find("encoder", name).options["variant"]]
    network = timm.create_model("test_vit", num_classes=0, **variant)
    torch.save(network.state_dict(), tmp_path / "pytorch_model.bin")
    config = {
        "architecture": "test_vit",
        "num_classes": 0,
        "pretrained_cfg": network.pretrained_cfg,
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    backbone = load(name, source=str(tmp_path))
    assert (backbone.side, backbone.width) == (224, width)
    assert torch.equal(backbone.body.cls_token, network.cls_token)


def test_a_network_too_large_for_a_graph_is_stored_in_bytes(torch, monkeypatch):
    from eosin.deep import export
    from eosin.deep.backbone import Backbone

    body = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, 100))
    backbone, images = (
        Backbone(body, "pooled", 32, [0.5] * 3, [0.5] * 3),
        TILE[None, :32, :32].copy(),
    )
    expected = backbone(torch.from_numpy(images)).detach().numpy()
    monkeypatch.setattr(export, "MAX_GRAPH_BYTES", 400_000)
    graph = export.export(backbone, images.repeat(3, 0), "wide")
    assert len(graph) < 400_000 and np.allclose(Network(graph)(images), expected, atol=0.02)
    monkeypatch.setattr(export, "MAX_GRAPH_BYTES", 100_000)
    with pytest.raises(EosinError, match="over 2 GB"):
        export.export(backbone, images.repeat(3, 0), "wide")


@pytest.mark.parametrize(
    ("name", "width", "blocks"),
    [("alexnet", 4096, 7), ("squeezenet", 512, 9), ("googlenet", 1024, 12)],
)
def test_torchvisions_networks_on_random_weights(torch, load, name, width, blocks):
    from eosin.deep.blocks import find_blocks

    backbone = load(name, pretrained=False, layer="pooled", size=64).train()
    assert backbone(torch.zeros(2, 64, 64, 3)).shape == (2, width)
    assert len(find_blocks(backbone.body)) == blocks


def test_stages_are_found_in_a_network_that_does_not_list_them(load):
    backbone = load(pretrained=False, source="torchvision/resnet18", layer="stages", size=64)
    assert backbone.width == 64 + 64 + 128 + 256 + 512


def test_weights_that_cannot_be_downloaded_are_an_error(load, monkeypatch):
    import torchvision

    def offline(*_, **__):
        raise OSError("no route to host")

    monkeypatch.setattr(torchvision.models._api, "load_state_dict_from_url", offline)
    with pytest.raises(EosinError, match=r"could not be loaded \(no route"):
        load("squeezenet")


def test_a_gated_repository_says_how_to_get_access(load, monkeypatch):
    import huggingface_hub

    def gated(*_, **__):
        raise huggingface_hub.errors.GatedRepoError.__new__(huggingface_hub.errors.GatedRepoError)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", gated)
    with pytest.raises(EosinError, match=r"huggingface.co/MahmoodLab/UNI.*hf auth login"):
        load("uni")


def test_a_file_of_weights(torch, load, weights, tmp_path):
    own = {"source": str(weights), "architecture": "timm/test_resnet"}
    assert torch.equal(load(**own).body.bn1.weight, torch.load(weights)["bn1.weight"])
    assert [load(**own, layer=layer).width for layer in ("pooled", "last")] == [96, 1000]
    (tmp_path / "text.pt").write_text("not weights")
    for change, message in [
        ({"architecture": ""}, "does not say which network"),
        ({"architecture": "timm/test_vit"}, "does not hold weights"),
        ({"architecture": "timm/resnet500"}, "Did you mean 'resnet50'"),
        ({"source": str(tmp_path / "text.pt")}, "does not hold weights"),
        ({"source": str(tmp_path / "absent.pt")}, "is not a file"),
        ({"source": str(tmp_path)}, "needs the config.json"),
        ({"layer": "tokens"}, "cannot give its 'tokens' layer"),
    ]:
        with pytest.raises(EosinError, match=message):
            load(**own | change)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_every_row_is_a_step_that_timm_knows(row):
    import timm

    (step,) = eosin.load_recipe("default", {"encoder": row.name}).role("encoder")
    library, _, name = step.source.partition("/")
    assert library != "timm" or name in timm.list_pretrained()
