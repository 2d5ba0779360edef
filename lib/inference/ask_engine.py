"""Takes the installed FreeToken through the steps of `ft serve` that need no weight and no GPU. The
library holds this text and runs it with `python -c`; lib/inference/engine_check.cpp reads the JSON
object on its last line.

Arguments: the model's folder, its kind (ftw or download), a text to tokenize, and flags for `ft serve`.

The reply has `absent` alone if this Python has no FreeToken. Otherwise each step adds what it found,
or an entry in `refusals` if the engine refuses the model, or one in `unchecked`.
"""

import sys

# With -c the working directory comes first on the path, and it may be the checkpoint.
sys.path[:] = [entry for entry in sys.path if entry]

import importlib  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import re  # noqa: E402
import tempfile  # noqa: E402
import traceback  # noqa: E402
from collections.abc import Callable  # noqa: E402
from typing import Any, NoReturn  # noqa: E402

Reply = dict[str, Any]

# If the engine cannot build this either, the fault is in how we call it.
PLAIN_MODEL = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
}


class Unchecked(BaseException):
    """It is no Exception, so that the libraries' own handlers let it through."""


def engine(name: str) -> Any:
    module, _, attribute = f"freetoken.{name}".rpartition(".")
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise Unchecked(f"{module}.{attribute} cannot be imported ({described(error)})") from error


def described(error: BaseException) -> str:
    """A bare assert has no message, but its line says what it wanted."""
    said = str(error).strip() or traceback.extract_tb(error.__traceback__)[-1].line
    return f"{type(error).__name__}: {said}"[:600]


def refuse_code(*_: object, **__: object) -> NoReturn:
    raise Unchecked("it needs the checkpoint's own code, which is not run")


def confine(folder: str) -> None:
    """Keeps the engine from the GPUs, the network and the checkpoint's code, which it would trust."""
    os.environ.update(CUDA_VISIBLE_DEVICES="", HIP_VISIBLE_DEVICES="", HF_HUB_OFFLINE="1")
    os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    inside = os.path.join(folder, "")
    holds_python = os.path.realpath(sys.prefix).startswith(inside)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
            raise Unchecked("it needs the network, which is not used")
        if event == "exec" and not holds_python:
            if getattr(arguments[0], "co_filename", "").startswith(inside):
                refuse_code()

    sys.addaudithook(audit)
    # transformers runs a copy of the code, which this function makes.
    modules: Any = importlib.import_module("transformers.dynamic_module_utils")
    if not hasattr(modules, "get_cached_module_file"):
        raise Unchecked("this transformers cannot be kept from running the checkpoint's code")
    modules.get_cached_module_file = refuse_code


def is_refusal(error: BaseException) -> bool:
    """False if the machine, the installation or a changed interface may have caused it."""
    frames = traceback.extract_tb(error.__traceback__)
    is_from_our_call = frames[-1].filename == frames[0].filename
    is_from_machine = (
        isinstance(error, (ImportError, MemoryError, SystemExit))
        or (isinstance(error, OSError) and error.errno is not None)
        or type(error).__name__ == "KernelSelectionError"
        or re.search(r"\b(CUDA|NVIDIA|HIP|GPUs?|trust_remote_code)\b|this machine", str(error))
    )
    return not is_from_our_call and not is_from_machine


def build(folder: str, flags: list[str]) -> tuple[Any, Any]:
    if engine("distributed.try_get_tp_info")() is None:
        engine("distributed.set_tp_info")(rank=0, size=1)
    engine("layers.set_rope_device")(importlib.import_module("torch").device("cpu"))
    config, _ = engine("server.args.parse_args")(["--model", folder, *flags])
    engine("engine.engine._adjust_config")(config)
    return config, engine("engine.engine._meta_model")(config, "gpu")


def require_plain_model() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(folder, "config.json"), "w") as file:
            json.dump(PLAIN_MODEL, file)
        try:
            build(folder, [])
        except Exception as error:
            raise Unchecked(f"no model at all can be built here ({described(error)})") from error


def shorten_rope_tables() -> None:
    """A long context's table takes gigabytes, and position 1 shows every frequency."""
    whole = engine("layers.rotary._cos_sin_table")
    if importlib.import_module("inspect").getfullargspec(whole.__wrapped__).args[2] == "positions":
        rotary: Any = sys.modules["freetoken.layers.rotary"]
        rotary._cos_sin_table = lambda head, width, _, *rest: whole(head, width, 2, *rest)


def weight_faults(folder: str, config: Any, model: Any) -> list[str]:
    """Gives the engine's loader a tensor without values for each entry of the index."""
    import torch

    left_out = () if config.active_encoders else engine("models.config.VISION_KEY_PREFIXES")
    stored = [
        (entry["name"], torch.empty(entry["shape"], dtype=getattr(torch, entry["dtype"]), device="meta"))
        for entry in engine("checkpoint.ftw.FTWReader")(folder).entries("weight")
        if not entry["name"].startswith(left_out)
    ]
    wanted = model.state_dict()
    cast = engine("engine.engine._materialize_loaded_weight_state_dict")
    state = cast(wanted, stored, device=torch.device("meta"))
    try:
        model.load_state_dict(dict(state))
        return []
    except Exception as error:
        if not is_refusal(error):
            raise
        complaint = described(error)

    # The loader stops at its first fault, and may not name it. An empty tensor takes any shape.
    faults = []
    for name, tensor in wanted.items():
        if name not in state:
            faults.append(f"{name} is missing")
        elif tensor.numel() > 0 and state[name].shape != tensor.shape:
            faults.append(f"{name} is {list(state[name].shape)}, but must be {list(tensor.shape)}")
        state[name] = tensor
    try:
        model.load_state_dict(state)
    except RuntimeError:  # it has taken out all that it has a use for
        faults += [f"{name} is not expected" for name in state if name not in wanted]
    return faults or [complaint]


def bank_faults(folder: str, model: Any) -> list[str]:
    methods = engine("engine.engine.offload_layer_methods")(model)
    if not methods:
        if list(engine("layers.iter_moe_layers")(model)):
            raise Unchecked("the engine states no layout for these experts")
        return []
    reader = engine("checkpoint.ftw.FTWReader")(folder)
    banks = engine("checkpoint.ftw._split_bank_entries")(reader, folder, len(methods))
    if banks is None:
        return ["the expert banks are missing"]
    _, _, flat, by_layer = banks
    role_of = engine("moe.legacy_format.canonical_role")
    stored = {
        (role_of(name), layer): f"{entry['dtype']} {entry['shape']}"
        for name, entries in by_layer.items()
        for layer, entry in entries.items()
    }
    for entry in flat:  # an older form, with the experts of all layers in one entry
        shape = [entry["shape"][0] // len(methods), *entry["shape"][1:]]
        for layer in range(len(methods)):
            stored[role_of(entry["name"]), layer] = f"{entry['dtype']} {shape}"
    faults = []
    for layer, method in enumerate(methods):
        for role, spec in method.layout().items():
            wanted = f"{str(spec.dtype).removeprefix('torch.')} {[method.cfg.num_experts, *spec.shape]}"
            found = stored.get((role, layer), "missing")
            if not spec.resident and found != wanted:
                faults.append(f"the bank {role} of expert layer {layer} is {found}, but must be {wanted}")
    return faults


def ask(folder: str, kind: str, text: str, *flags: str) -> Reply:
    reply: Reply = {"refusals": [], "unchecked": []}
    built: list[Any] = []

    def step(part: str, work: Callable[[], list[str] | None]) -> None:
        try:
            faults = work()
        except (Unchecked, SystemExit, Exception) as error:
            if isinstance(error, Unchecked) or not is_refusal(error):
                reason = str(error) if isinstance(error, Unchecked) else described(error)
                reply["unchecked"].append({"part": part, "reason": reason})
                return
            faults = [described(error)]
        if faults:
            reply["refusals"].append({"part": part, "faults": faults})

    def tokenizer() -> None:
        loaded = engine("utils.hf.load_tokenizer")(folder)
        tokens = loaded.encode(text, add_special_tokens=False)
        stop_tokens = sorted(engine("utils.hf.load_eos_token_ids")(folder, loaded))
        reply.update(tokens=tokens, text=loaded.decode(tokens, skip_special_tokens=True))
        reply.update(stop_tokens=[token for token in stop_tokens if token >= 0])

    def config() -> None:
        try:
            built.extend(build(folder, list(flags)))
        except Exception:
            require_plain_model()
            raise
        reply["vocabulary"] = built[0].model_config.vocab_size

    def ropes() -> None:
        rope = engine("layers.rotary.RotaryEmbedding")
        reply["ropes"] = [
            {"angles": op._cos_sin_cache[1].tolist(), "pairs_neighbours": not op.is_neox}
            for op in engine("layers.iter_ops")(built[1])
            if isinstance(op, rope)
        ]

    step("tokenizer", tokenizer)
    step("config", config)
    if built:
        step("RoPE", ropes)
    if built and kind == "ftw":
        step("weights", lambda: weight_faults(folder, *built))
        step("expert banks", lambda: bank_faults(folder, built[1]))
    return reply


def main(folder: str, *arguments: str) -> Reply:
    try:
        import freetoken
    except ImportError as error:
        return {"absent": str(error)}
    known = {"version": str(getattr(freetoken, "__version__", "of unknown version"))}
    try:
        confine(folder)
    except (Unchecked, Exception) as error:
        return known | {"unchecked": [{"part": "model", "reason": str(error)}]}
    try:
        shorten_rope_tables()
    except (Unchecked, Exception):
        pass  # it only saves time and memory
    return known | ask(folder, *arguments)


if __name__ == "__main__":
    print("\n" + json.dumps(main(*sys.argv[1:])), flush=True)
    # Skip the exit handlers of the libraries, which are slow and may print.
    os._exit(0)
