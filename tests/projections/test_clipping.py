from random import Random

import pytest
import regex

from daypack.projections.views.clipping import ELLIPSIS, clip

# Accents, joiners, flags, skin tones, Hangul jamo, conjuncts and a prepended mark: each has a rule of its own.
AWKWARD = "a \r\n\u0301\u200d\ufe0f👩👧🏽🇫🇷\u1100\u1161\u11a8각\u0915\u094d\u093f\u0600\u0e33語"


@pytest.mark.parametrize("alphabet", [AWKWARD, "🇫🇷a", "👩\u200d🏽\ufe0f", "\u0915\u094d\u093f\u200d"])
def test_a_cut_falls_after_the_last_whole_character_that_leaves_room_for_the_ellipsis(alphabet):
    random = Random(1)
    for text in ("".join(random.choices(alphabet, k=10)) for _ in range(1000)):
        starts = [found.start() for found in regex.finditer(r"\X", text)]
        for max_chars in range(1, len(text)):
            assert clip(text, max_chars) == text[: max(at for at in starts if at < max_chars)] + ELLIPSIS
