"""Where folders appear while the component is built. None of them exists when it runs."""

STANDARD_LIBRARY = "/python"
BINDINGS = "/world"
# componentize-py numbers the folders that build.py hands it.
OWN = "/0"
PACKAGES = "/1"
SDK = "/2"
STAGE = "/3"
