"""Which packages an overlay gets, from a folder of wheels."""

import zipfile
from importlib.metadata import distributions

import pytest
from packaging.version import Version

from rlparity.host.errors import Unavailable
from rlparity.host.upstreams.overlays import overlay
from rlparity.host.upstreams.spec import Dependencies, UpstreamSpec

WHEELS = {
    "toy_rl-1": ["Toy_Engine==1", "deepspeed==1", "unbuildable", 'toy-plots; extra == "plots"'],
    "toy_rl-2": ["toy-engine==2", "deepspeed", "torch"],
    "toy_engine-1": ["toy-kernels", "torch"],
    "toy_engine-2": [],
    "toy_kernels-1": [],
    "toy_plots-1": [],
    "deepspeed-1": [],
    "deepspeed-2": [],
}


@pytest.fixture
def installed(empty_cache, tmp_path, monkeypatch):
    for stem, requires in WHEELS.items():
        name, version = stem.split("-")
        metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        metadata += [f"Requires-Dist: {each}" for each in requires]
        with zipfile.ZipFile(tmp_path / f"{stem}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(metadata))
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr(f"{stem}.dist-info/RECORD", "")
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    described = {"name": "toy", "distribution": "toy-rl", "pin": "1", "oldest": "1"}
    described |= {"packages": [], "repository": "", "adapter": "toy", "folder": tmp_path}

    def install(version, **keys):
        folder = overlay(UpstreamSpec(**described, **keys), Version(version), lambda: None)
        return {f"{each.name}-{each.version}" for each in distributions(path=[str(folder)])}

    return install


def test_without_its_dependencies_a_release_comes_alone_or_with_those_that_are_kept(installed):
    assert installed("1", with_dependencies=False) == {"toy_rl-1"}
    kept = installed("1", with_dependencies=False, keep=["toy-engine"])
    assert kept == {"toy_rl-1", "toy_engine-1", "toy_kernels-1"}


def test_each_release_has_its_own_pin_of_a_kept_package(installed):
    keys = {"with_dependencies": False, "keep": ["deepspeed"]}
    assert installed("1", **keys) == {"toy_rl-1", "deepspeed-1"}
    assert installed("2", **keys) == {"toy_rl-2", "deepspeed-2"}


def test_an_extra_an_undeclared_package_and_torch_are_not_kept(installed):
    assert installed("1", with_dependencies=False, keep=["toy-plots"]) == {"toy_rl-1"}
    assert installed("2", with_dependencies=False, keep=["toy-kernels", "torch"]) == {"toy_rl-2"}


def test_a_kept_package_that_cannot_be_installed_makes_the_upstream_unavailable(installed):
    with pytest.raises(Unavailable, match="unbuildable"):
        installed("1", with_dependencies=False, keep=["unbuildable"])


def test_deepspeed_is_installed_only_if_the_adapter_names_it(installed):
    assert installed("2") == {"toy_rl-2", "toy_engine-2"}
    assert "deepspeed-2" in installed("2", dependencies=[Dependencies(requires=["deepspeed"])])
