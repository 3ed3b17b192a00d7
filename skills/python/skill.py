"""The interpreter behind run_python, sql_query and the scripts of Agent Skills."""

from typing import Any

from cell_python import preload, query, script, snippet, unavailable, written
from skillcell import SkillError, skill

preload.common_modules()
unavailable.install()


@skill
def python(**input: Any) -> dict[str, Any]:
    match input:
        case {"code": _}:
            return snippet.run(**input)
        case {"query": _}:
            return query.run(**input)
        case {"script": _}:
            return script.run(**input) | written.files()
    raise SkillError("give `code`, `query` or `script`", code="SKILL_INVALID_INPUT")
