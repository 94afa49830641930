"""The GPU's code, run on the CPU, and on torch's 'meta' device, which cannot be read back."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import eosin
from eosin.core.errors import EosinError
from eosin.deep import device
from eosin.features.quantise import drawn_images
from eosin.model.catalog import make_step
from eosin.runtime.inference import Accelerator, Network, accelerator, set_accelerator

IMAGES = np.stack(drawn_images(56))


@pytest.fixture(scope="module")
def graphs(transformer_step):
    resnets = {
        precision: make_step("encoder", "resnet18", {"precision": precision, "stages": [0, 1, 2]})
        .prepare([IMAGES[0]])
        .state["graph"]
        for precision in ("float32", "int8")
    }
    return resnets | {"transformer": transformer_step.state["graph"]}


def distance(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("name", "most"), [("float32", 1e-4), ("int8", 0.03), ("transformer", 1e-4)]
)
def test_torch_runs_a_graph_as_onnx_runtime_does(torch, graphs, name, most):
    from eosin.deep.accelerated import TorchGraph

    expected, images = Network(graphs[name])(IMAGES[:3]), torch.from_numpy(IMAGES[:3])
    for kind, limit in ((torch.float32, most), (torch.float16, max(most, 0.005))):
        found = TorchGraph(graphs[name], torch.device("cpu"), kind)(images).numpy()
        assert distance(found, expected) < limit
    unread = TorchGraph(graphs[name], torch.device("meta"), torch.float16)(images.to("meta"))
    assert unread.shape == expected.shape


def test_a_training_step_never_waits_for_the_device(torch, weights):
    from eosin.deep.classifying import Classifying

    options = {"source": str(weights), "architecture": "timm/test_resnet", "size": 32, "focal": 2}
    network = Classifying(make_step("encoder", "finetune", options), 3).to("meta").train()
    batch = torch.zeros(2, 32, 32, 3).byte(), torch.zeros(2).long(), torch.ones(2)
    network.measure(*(tensor.to("meta") for tensor in batch))[0].backward()
    assert all(weights.grad is not None for weights in network.parameters())


def test_threads_get_their_own_rows_back_from_batches_that_shrink_to_fit(torch, graphs):
    from eosin.deep.accelerated import accelerate

    network, sizes = Network(graphs["float32"]), []
    batcher = accelerate("cpu", graphs["float32"], network.run_on_cpu, IMAGES)
    ported = batcher.replayed.function

    def cramped(batch):
        if len(batch) > 4:
            raise torch.OutOfMemoryError("CUDA out of memory")
        sizes.append(len(batch))
        return ported(batch)

    batcher.replayed.function = cramped
    requests = [IMAGES[at : at + 1 + at % 7, : 40 + at % 2 * 16] for at in range(12)]
    with ThreadPoolExecutor(4) as pool:
        for request, found in zip(requests, pool.map(batcher, requests), strict=True):
            assert distance(found, network(np.ascontiguousarray(request))) < 1e-4
    assert max(sizes) > 1 and not batcher.waiting


@pytest.mark.parametrize("relu", [None, lambda x: x])
def test_a_graph_that_the_device_cannot_match_stays_on_the_cpu(graphs, monkeypatch, caplog, relu):
    from eosin.deep.accelerated import OPERATORS, accelerate

    monkeypatch.delitem(OPERATORS, "Relu")
    if relu:
        monkeypatch.setitem(OPERATORS, "Relu", relu)
    on_cpu = Network(graphs["float32"]).run_on_cpu
    assert accelerate("cpu", graphs["float32"], on_cpu, IMAGES) is on_cpu
    assert "stays on the CPU" in caplog.text


def test_a_model_gives_the_same_classes_on_an_accelerator(run, cohort, monkeypatch):
    from eosin.workflows.common import inputs

    expected, loads = eosin.predict(run, cohort / "synthetic-01", device="cpu"), []
    load = partial(device._load, "cpu")
    chosen = Accelerator("cpu", lambda *given: loads.append(load(*given)) or loads[-1], after=2)
    monkeypatch.setattr(inputs, "select_device", lambda _: set_accelerator(chosen))
    found = eosin.predict(run, cohort / "synthetic-01")
    assert [type(item).__name__ for item in loads] == ["Batcher"]
    assert found["predicted"].equals(expected["predicted"])
    assert np.allclose(found.filter(like="p_"), expected.filter(like="p_"), atol=0.03)


def test_choosing_a_device(torch, monkeypatch):
    assert device.torch_has_cuda() == bool(torch.version.cuda)
    monkeypatch.setattr(device, "torch_has_cuda", lambda: True)
    monkeypatch.setattr(device, "count_gpus", lambda: 0)
    device.select_device("auto")
    assert accelerator() is None
    for name, message in (("cuda", "reports no GPUs"), ("tpu", "Give auto, cpu, cuda")):
        with pytest.raises(EosinError, match=message):
            device.select_device(name)
    monkeypatch.setattr(device, "count_gpus", lambda: 2)
    device.select_device("auto")
    assert (accelerator().name, accelerator().after) == ("cuda:0", device.SMALL_JOB)
    with pytest.raises(EosinError, match="reports 2 GPUs"):
        device.select_device("cuda:2")
    device.select_device("cpu")
    assert accelerator() is None
