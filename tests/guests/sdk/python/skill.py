"""The shared SDK suite's guest: each `op` does one thing in Python's usual way."""

import logging
import random
import time
import urllib.error
import urllib.request
from typing import Any

import requests

from skillcell import SkillError, call, progress, skill

MIB = 1 << 20


def fetch(url: str, method: str, body: bytes | None) -> dict[str, Any]:
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, body, method=method))
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return {"status": response.status, "body": response.read().decode()}


@skill
def suite(op: str, **input: Any) -> dict[str, Any]:
    method = input.get("method", "GET")
    body = None if input.get("body") is None else input["body"].encode()
    match op:
        case "echo":
            return {"value": input["value"]}
        case "raise":
            raise RuntimeError("boom")
        case "refuse":
            raise SkillError("no", code="BUSI_REFUSED", details={"why": "test"})
        case "log":
            logging.info("noted")
            print("printed")
            progress(1, 2, "half")
            return {}
        case "call":
            return {"output": call(input["skill"], input["input"])}
        case "write":
            with open(input["path"], "w") as file:
                file.write(input["text"])
            return {}
        case "read":
            with open(input["path"]) as file:
                return {"text": file.read()}
        case "fetch":
            return fetch(input["url"], method, body)
        case "requests":
            response = requests.request(method, input["url"], data=body)
            return {"status": response.status_code, "body": response.content.decode()}
        case "lazy":
            import csv
            import decimal

            return {"value": str(sum(map(decimal.Decimal, next(csv.reader(["1.2,0.3"])))))}
        case "random":
            return {"value": random.random()}
        case "spin":
            while True:
                pass
        case "hog":
            blocks = []
            while True:
                blocks.append(b"x" * MIB)
        case "sleep":
            time.sleep(3600)
            return {}
        case "fill":
            with open("/tmp/fill", "wb") as blob:
                while True:
                    blob.write(b"x" * MIB)
        case "flood":
            return {"value": "x" * (17 * MIB)}
    raise ValueError(f"unknown op {op}")
