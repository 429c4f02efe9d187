"""Folders that are damaged, full, in use or too new."""

import resource
import shutil

import numpy as np
import pytest

import gradwire
from tests.harness import BIN, LOOPBACK_FLAGS, PATIENCE_SECONDS, refused, run
from tests.state.support import DAMAGED, contents, file_of, flags, flip_bit, manifests, serving

ONE = {"w": np.ones(2)}
LARGE = {"w": np.ones(500_000)}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    with serving(folder) as (_, client):
        params = client.parameters({"w": np.ones(2, "float16")}, name="model")
        params.optimizer("sgd", lr=1, name="sgd")
        client.accumulator(params, name="total")
        client.graph("loss = sum(w)", name="graph").save()
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "state")


def damaged(pattern):
    return refused("DATA_LOSS", "DAMAGED_STATE", pattern)


def failure_to_start(folder):
    finished = run(BIN / "gradwire-server", "--device=cpu", *LOOPBACK_FLAGS, *flags(folder))
    assert finished.returncode == 1
    return finished.stderr


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (flip_bit, "checksum"),
        (lambda path: flip_bit(path, 7), "impossible length"),
        (lambda path: flip_bit(path, 8), "not the JSON"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "was saved with"),
        (lambda path: path.unlink(), "No such file"),
    ],
)
def test_a_damaged_file_is_reported_and_kept_until_it_is_mended(folder, harm, cause):
    path = file_of(folder, "model")
    whole = path.read_bytes()
    harm(path)
    harmed = contents(folder).get(path)
    with serving(folder) as (server, client):
        assert client.names() == ["graph", "total"]
        assert server.metrics()[DAMAGED] == 2
        assert path.name in server.log()
        with damaged(f"'model' in {path.name} was not loaded: .*{cause}"):
            client.open("model")
        with damaged("its parameters were not loaded"):
            client.open("sgd")
        with damaged(cause):
            client.parameters(ONE, name="model", exist_ok=True)
        client.parameters(ONE, name="other").save()
    assert contents(folder).get(path) == harmed
    path.write_bytes(whole)
    with serving(folder) as (server, client):
        assert server.metrics()[DAMAGED] == 0
        client.open("total").add({"w": np.ones(2, "float32")})
        client.open("sgd").step(client.open("total"))
        assert client.open("model").fetch()["w"].tolist() == [0, 0]


def test_a_flipped_bit_anywhere_in_a_file_is_noticed(tmp_path):
    with serving(tmp_path) as (_, client):
        params = client.parameters(ONE, name="0")
        params.save()
        size_bytes = file_of(tmp_path, "0").stat().st_size
        count = size_bytes - 8  # Identities differ in length.
        for index in range(1, count):
            params.clone(name=str(index))
        params.save()
    for index in range(count):
        flip_bit(file_of(tmp_path, str(index)), index)
    with serving(tmp_path) as (server, client):
        assert (client.names(), server.metrics()[DAMAGED]) == ([], count)


def test_a_new_object_can_take_a_damaged_ones_name(folder):
    flip_bit(path := file_of(folder, "graph"))
    harmed = path.read_bytes()
    with serving(folder) as (_, client):
        client.graph("other = w", name="graph").save()
    with serving(folder) as (server, client):
        assert client.open("graph").variables == ("other",)
        assert (path.read_bytes(), server.metrics()[DAMAGED]) == (harmed, 1)
        path.unlink()
        client.save()
        assert server.metrics()[DAMAGED] == 0


def test_a_mended_optimizer_does_not_undo_later_changes_to_its_parameters(folder):
    flip_bit(path := file_of(folder, "sgd"))
    with serving(folder) as (_, client):
        client.open("model").assign(np.full(2, 8, "float32"))
        client.save()
    flip_bit(path)
    for _ in range(2):
        with serving(folder) as (_, client):
            assert client.open("sgd").state().names == ("w.step",)
            client.save()


@pytest.mark.parametrize("change", [('"model"', '"medal"'), ('"format": 1', '"format": 3')])
def test_one_copy_of_the_manifest_is_enough(folder, change):
    path = manifests(folder)[0]
    path.write_text(harmed := path.read_text().replace(*change))
    with serving(folder) as (server, client):
        assert client.names() == ["graph", "model", "sgd", "total"]
        client.open("graph").release()
        client.save()
        assert (path.read_text(), server.metrics()[DAMAGED]) == (harmed, 1)


@pytest.mark.parametrize("harm", [lambda path: flip_bit(path, 100), lambda path: path.unlink()])
def test_without_a_manifest_nothing_is_loaded_or_touched(folder, harm):
    for path in manifests(folder):
        harm(path)
    before = contents(folder)
    with serving(folder) as (server, client):
        assert (client.names(), server.metrics()[DAMAGED]) == ([], 1)
        with damaged("no whole manifest"):
            client.open("model")
        with damaged("no whole manifest"):
            client.parameters(ONE, name="model").save()
    assert contents(folder) == before


def test_files_lost_under_a_running_server_are_written_again(folder):
    with serving(folder) as (_, client):
        for path in (file_of(folder, "model"), *manifests(folder)):
            path.unlink()
        client.save()
    with serving(folder) as (_, client):
        assert client.names() == ["graph", "model", "sgd", "total"]
        shutil.rmtree(folder)
        with refused("INTERNAL", "SERVER_FAULT", "has been removed"):
            client.save()


def test_an_object_that_does_not_fit_waits_for_a_larger_limit(tmp_path):
    with serving(tmp_path) as (_, client):
        client.parameters(LARGE, name="large").save()
    with serving(tmp_path, "--memory-limit=2MiB") as (_, client):
        with damaged("memory"):
            client.open("large")
        client.parameters(ONE, name="small").save()
    with serving(tmp_path) as (_, client):
        assert client.names() == ["large", "small"]


def test_clones_load_within_the_limit_that_they_were_saved_under(tmp_path):
    with serving(tmp_path, "--tenant-memory-limit=10MiB") as (_, client):
        params = client.parameters(LARGE, name="model")
        for i in range(5):
            params.clone(name=f"clone{i}")
        client.save()
    with serving(tmp_path, "--tenant-memory-limit=10MiB") as (server, client):
        assert (len(client.names()), server.metrics()[DAMAGED]) == (6, 0)
        params = client.open("model")
        grads = client.gradients(params, {"w": gradwire.SparseRows([0], [1.0])})
        params.optimizer("sgd", lr=1).step(grads)
        assert [client.open(name).fetch()["w"][0] for name in ("model", "clone0")] == [0, 1]


def test_a_backup_that_was_copied_over_damage_is_kept(folder, original):
    with serving(folder) as (_, client):
        client.open("model").assign(np.zeros(2, "float16"))
        client.save()
    flip_bit(file_of(folder, "model"))
    shutil.copytree(original, folder, dirs_exist_ok=True)
    before = contents(folder)
    with serving(folder) as (server, client):
        client.save()
        assert "replace the whole folder" in server.log()
    assert contents(folder).keys() >= {path for path in before if path.suffix == ".safetensors"}


def test_a_removed_tenants_folder_is_written_again(folder):
    with serving(folder) as (_, client):
        shutil.rmtree(folder / "default")
        client.save()
    with serving(folder) as (_, client):
        assert client.names() == ["graph", "model", "sgd", "total"]


def test_a_start_removes_only_what_an_interrupted_save_left(folder):
    (folder / "default" / "000000000009-parameters-0.safetensors.bak").write_text("kept")
    (folder / "lost+found").mkdir()
    before = contents(folder)
    for name in ("000000000009-parameters-0.safetensors", "000000000009-draft.json"):
        (folder / "default" / name).write_text("half")
    with serving(folder):
        assert contents(folder) == before


# A limit on files' sizes stands in for the disk. These stop the object's file, and the manifest.
@pytest.mark.parametrize(("values", "room_bytes"), [(LARGE, 100_000), (ONE, 600)])
def test_a_full_disk_fails_the_save_and_keeps_the_last_one(folder, values, room_bytes):
    def limit_files(size_bytes):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size_bytes, most))

    most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    before = contents(folder)
    with serving(folder) as (server, client):
        params = client.parameters(values, name="new")
        limit_files(room_bytes)
        with refused("RESOURCE_EXHAUSTED", "DISK_FULL", "the save failed: cannot write"):
            params.save()
        assert contents(folder) == before
        assert server.metrics()['gradwire_saves_total{outcome="failed"}'] == 1
        limit_files(most)
        params.save()

        client.parameters(values, name="lost")
        limit_files(room_bytes)
        server.process.terminate()
        assert server.process.wait(PATIENCE_SECONDS) == 1
    with serving(folder) as (_, client):
        assert client.names() == ["graph", "model", "new", "sgd", "total"]


def test_two_servers_cannot_share_a_folder(folder):
    with serving(folder):
        assert "another server is using it" in failure_to_start(folder)


def test_a_newer_format_is_refused(folder):
    for path in manifests(folder):
        path.write_text(path.read_text().replace('"format": 1', '"format": 2'))
    before = contents(folder)
    assert "is in format 2, and this server reads up to format 1" in failure_to_start(folder)
    assert contents(folder) == before


def test_a_file_is_no_state_folder(tmp_path):
    (tmp_path / "file").touch()
    assert "cannot use the state folder" in failure_to_start(tmp_path / "file")
