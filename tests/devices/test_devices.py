from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tvmseg
from tvmseg import TvmsegError
from tvmseg.runtime.devices import open_model
from tvmseg.runtime.devices.address import parse_address


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        (" Local ", {"kind": "local"}),
        ("qemu:cortex-a53", {"kind": "qemu", "cpu": "cortex-a53"}),
        ("pi@Board.local", {"kind": "ssh", "user": "pi", "host": "Board.local", "port": None}),
        ("SSH://board:2222/", {"kind": "ssh", "user": None, "port": 2222, "patience": 15}),
        ("ssh://b?identity=my%20key", {"name": "ssh://b", "options": {"identity": "my key"}}),
        ("rpc://[::1]?timeout=2.5s", {"host": "::1", "port": 9090, "key": "", "patience": 2.5}),
        ("tracker://localhost/pi-5", {"kind": "tracker", "port": 9190, "key": "pi-5"}),
    ],
)
def test_an_address_is_taken_as_people_type_it(text, fields):
    address = parse_address(text)
    assert {name: getattr(address, name) for name in fields} == fields


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((text, "is not a device") for text in ("", "board", "board:9090", "http://board")),
        *((text, "is not a device") for text in ("ssh://-v", "ssh://-l@b", "qemu:-d", "ssh://a b")),
        ("ssh://pi:raspberry@board", "^a device's address takes no password; set up a key with"),
        ("ssh://board/home", "a part that ssh does not take"),
        ("rpc://pi@board", "a part that rpc does not take"),
        ("tracker://board:9190", "has no key"),
        ("rpc://board:99999", "no valid port"),
        ("rpc://board?identity=key", "not an option of rpc"),
        *((f"rpc://board?timeout={time}", "is not a time") for time in ("0", "nan", "9999999")),
    ],
)
def test_a_mistake_in_an_address_is_named(text, message):
    with pytest.raises(TvmsegError, match=message):
        parse_address(text)


def test_a_cortex_a76_bundle_is_refused_by_an_emulated_a53(small, tmp_path):
    bundle = small.compile(tmp_path, "cortex-a76")
    with pytest.raises(TvmsegError, match="cortex-a76, and this processor lacks asimddp"):
        tvmseg.verify(bundle, device="qemu:cortex-a53")
    small.check(bundle, device="qemu:max")


def test_a_connection_outlives_bad_input_and_serves_several_threads(small, small_bundle):
    inputs = small.inputs(40)
    with open_model(small_bundle, "qemu") as model, ThreadPoolExecutor(4) as pool:
        with pytest.raises(TvmsegError, match="NaN"):
            model(np.concatenate([inputs[:2], np.nan * inputs[:1], inputs[:2]]))
        assert model(inputs[:0]).shape == (0, *small.shape)
        small.check_masks(np.stack(list(pool.map(model, inputs))), inputs)


def test_only_a_bundle_runs_on_a_device_and_peers_only_here(small_file, small_bundle):
    with pytest.raises(TvmsegError, match="a device runs bundles"):
        tvmseg.evaluate(small_file, small_file, device="qemu")
    with pytest.raises(TvmsegError, match="peers run on this machine"):
        tvmseg.bench(small_bundle, peers=True, device="qemu")
