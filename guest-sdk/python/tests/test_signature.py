"""Type hints to schemas and values. These need Python 3.12 or later."""

import json
import unittest
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from skillcell import SkillError
from skillcell._error import DefinitionError
from skillcell._signature import Skill


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Tree:
    colour: Colour = Colour.RED
    children: list["Tree"] = field(default_factory=list)


class Page(TypedDict):
    number: int
    seen: NotRequired[date]


def schemas(function: Callable[..., Any]) -> Any:
    return json.loads(Skill(function).schemas)


def run(function: Callable[..., Any], **input: object) -> Any:
    return json.loads(Skill(function).run(json.dumps(input)))


class SignatureTest(unittest.TestCase):
    def test_hints_and_docstring_give_the_schema(self) -> None:
        def search(
            text: Annotated[str, "Words", {"minLength": 1}], order: Literal["new", "old"] = "new"
        ) -> int:
            """Finds notes.

            Args:
                order: Which come
                    first.

            Returns:
                order: Not a parameter.
            """
            return 0

        order = {
            "type": "string",
            "enum": ["new", "old"],
            "description": "Which come first.",
            "default": "new",
        }
        expected = {
            "type": "object",
            "description": "Finds notes.",
            "properties": {
                "text": {"type": "string", "description": "Words", "minLength": 1},
                "order": order,
            },
            "required": ["text"],
            "additionalProperties": False,
        }
        self.assertEqual(schemas(search), {"input": expected, "output": {"type": "integer"}})

    def test_input_arrives_as_the_hinted_types(self) -> None:
        def take(page: Page, at: datetime | None, size: int | float, prices: dict[int, Decimal]) -> None:
            self.assertEqual(page, {"number": 2**63, "seen": date(2024, 2, 29)})
            self.assertEqual(at, datetime(2024, 1, 1, tzinfo=UTC))
            self.assertEqual((size, prices), (1.5, {7: Decimal("0.1")}))

        page = {"number": 2**63, "seen": "2024-02-29"}
        run(take, page=page, at="2024-01-01T00:00:00Z", size=1.5, prices={"7": 0.1})

    def test_an_optional_choice_allows_null(self) -> None:
        def paint(colour: Colour | None = None) -> None: ...

        expected = {"type": ["string", "null"], "enum": ["red", "blue", None]}
        self.assertEqual(schemas(paint)["input"]["properties"]["colour"], expected)

    def test_a_type_may_contain_itself(self) -> None:
        def first(tree: Tree) -> Tree:
            return tree.children[0]

        self.assertEqual(run(first, tree={"children": [{}]}), {"colour": "red", "children": []})
        tree = schemas(first)["input"]["$defs"]["Tree"]
        self.assertEqual(tree["properties"]["children"]["items"], {"$ref": "#/$defs/Tree"})

    def test_output_keys_and_text_become_valid_json(self) -> None:
        def odd() -> dict[date, set[str]]:
            return {date(2024, 1, 1): {"\ud800é"}}

        self.assertEqual(run(odd), {"2024-01-01": ["?é"]})

    def test_a_mismatch_names_its_field(self) -> None:
        def take(pages: list[Page] | None) -> None: ...

        with self.assertRaisesRegex(SkillError, "^/pages/1/number must be an integer$") as caught:
            run(take, pages=[{"number": 1}, {"number": True}])
        self.assertEqual(caught.exception.code, "SKILL_INVALID_INPUT")

    def test_an_unusable_hint_names_its_line(self) -> None:
        def take(value: complex) -> None: ...

        with self.assertRaisesRegex(DefinitionError, r"test_signature.py:\d+: `value`: the type complex"):
            Skill(take)
