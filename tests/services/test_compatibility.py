"""What `check` says about a schema change from one version to the next."""

import re

import pytest

from oci_registry import fails, succeeds, write_skill
from support import Json, Site


def record(*required: str, **properties: Json) -> Json:
    described = {name: {"description": "A field."} | schema for name, schema in properties.items()}
    return {"type": "object", "required": required, "properties": described}


TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("side", "before", "after", "breaks"),
    [
        ("input", record(), record(city=TEXT), False),
        ("input", record("city", city=TEXT), record(city=TEXT), False),
        ("input", record(city={"type": "integer"}), record(city={"type": "number"}), False),
        ("input", record(), record("city", city=TEXT), True),
        ("input", record(city=TEXT), record(city={"type": "integer"}), True),
        ("input", record(city={"enum": ["a", "b"]}), record(city={"enum": ["a"]}), True),
        ("input", record(city=TEXT), record(city=TEXT | {"maxLength": 3}), True),
        ("input", record(to=record()), record(to=record("city", city=TEXT)), True),
        ("output", record(), record("city", city=TEXT), False),
        ("output", record("city", city=TEXT), record(), True),
        ("output", record("city", city=TEXT), record("city", city={"type": ["string", "null"]}), True),
    ],
)
def test_check_says_which_field_needs_a_new_major(
    site: Site, side: str, before: Json, after: Json, breaks: bool
) -> None:
    write_skill(site.skills / "old", "1.0.0", **{f"{side}_schema": before})
    write_skill(site.skills / "new", "1.1.0", **{f"{side}_schema": after})
    if breaks:
        assert re.search("(?s)city.*major|major.*city", fails(site, "check"))
        write_skill(site.skills / "new", "2.0.0", **{f"{side}_schema": after})
    succeeds(site, "check")
