#include "skillcell.h"

json *skill(json *input) {
    const char *name = json_as_string(json_get(input, "name"), "");
    return json_object({"greeting", json_format("Hello, %s!", name)});
}
