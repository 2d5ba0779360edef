"""Renders a chat with a model's template, as FreeToken would. The library holds this text and runs it
with `python -c`; lib/inference/chat.cpp reads the JSON object on its last line.

Arguments: the model's folder, a question and an answer.
"""

import sys

# With -c the working directory comes first on the path, and it may be the checkpoint.
sys.path[:] = [entry for entry in sys.path if entry]

import json  # noqa: E402
import os  # noqa: E402
from typing import Any  # noqa: E402

# These keep the answer short. Templates spell the request in several ways and ignore the others, but
# one that has its own names for the levels of effort may refuse ours.
NO_THINKING = {"enable_thinking": False, "thinking_mode": "disabled"}
LOW_EFFORT = {"reasoning_effort": "low", "reasoning_strength": "low"}


def stop_tokens(transformers: Any, tokenizer: Any, folder: str) -> list[int]:
    named = [tokenizer.eos_token_id]
    if os.path.isfile(os.path.join(folder, "generation_config.json")):
        try:
            listed = transformers.GenerationConfig.from_pretrained(folder).eos_token_id
        except (OSError, ValueError):
            listed = None  # the engine goes on without these too
        named += listed if isinstance(listed, list) else [listed]
    return sorted({token for token in named if token is not None})


def render(folder: str, question: str, answer: str) -> dict[str, Any]:
    os.environ["HF_HUB_OFFLINE"] = "1"
    try:
        import jinja2  # noqa: F401
        import transformers
    except ImportError as error:
        return {"stage": "import", "error": str(error)}
    stage = "tokenizer"
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        stage = "template"

        def text_of(*messages: dict[str, str], opens_answer: bool) -> str:
            options = {"tokenize": False, "add_generation_prompt": opens_answer} | NO_THINKING
            try:
                return str(tokenizer.apply_chat_template(list(messages), **options, **LOW_EFFORT))
            except Exception:
                return str(tokenizer.apply_chat_template(list(messages), **options))

        asked = {"role": "user", "content": question}
        prompt = text_of(asked, opens_answer=True)
        return {
            "prompt": prompt,
            "question_only": text_of(asked, opens_answer=False),
            "with_answer": text_of(asked, {"role": "assistant", "content": answer}, opens_answer=False),
            "tokens": tokenizer.encode(prompt, add_special_tokens=False),
            "stop_tokens": stop_tokens(transformers, tokenizer, folder),
        }
    except Exception as error:
        line = f" (line {error.lineno})" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        return {"stage": stage, "error": f"{type(error).__name__}: {error}{line}"}


print("\n" + json.dumps(render(*sys.argv[1:])), flush=True)
# Skip the exit handlers of the libraries, which are slow and may print.
os._exit(0)
