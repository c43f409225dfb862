"""What all results share."""

import textwrap

from jts.numerics.frozen import Frozen, static

WIDTH = 100


class Noted(Frozen):
    """A result with `notes`: what its reader should know, in plain words."""

    remarks: tuple[str, ...] = static(default=(), kw_only=True)  # the notes known before it ran

    @property
    def notes(self) -> tuple[str, ...]:
        return self.remarks

    def _with_notes(self, lines: list[str]) -> str:
        notes = (textwrap.fill(f"Note: {n}", WIDTH, subsequent_indent="  ") for n in self.notes)
        return "\n".join([*lines, *notes])
