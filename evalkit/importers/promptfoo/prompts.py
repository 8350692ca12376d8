"""Names for prompts that outlast an edit. promptfoo's own id is a hash of the text."""

import re
from collections import Counter
from collections.abc import Sequence

from evalkit.importers.promptfoo.schema import Prompt

# A prompt from a file is labelled `[label: ]path: text`, or `path[:function]`.
_FILE_LABEL = re.compile(
    r"(?:([^:\n{]{1,80}): )?(?:[^\s{]{0,300}[/\\])?([\w.-]{1,80}\.[a-z]\w{0,5}(?::\w+)?)(?:: |$)"
)


def prompt_names(prompts: Sequence[Prompt]) -> list[str]:
    """For one provider's prompts: a label or a file name, with a number where that is not enough."""
    names = [_given_name(prompt) for prompt in prompts]
    totals, seen = Counter(names), Counter[str]()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if name and totals[name] == 1 else f"{name or 'prompt'} #{seen[name]}")
    return numbered


def _given_name(prompt: Prompt) -> str:
    """With no label, promptfoo uses the prompt's own text, which changes with every edit."""
    label = prompt.label
    if match := _FILE_LABEL.match(label):
        return match[1] or match[2]
    is_text = label == prompt.raw or len(label) > 80 or re.search(r"[{\n]|=>|^Prompt \d+ - ", label)
    return "" if is_text else label.strip()
