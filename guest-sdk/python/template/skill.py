from typing import Annotated

from skillcell import skill


@skill
def greet(name: Annotated[str, "Who to greet"]) -> dict[str, str]:
    return {"greeting": f"Hello, {name}!"}
