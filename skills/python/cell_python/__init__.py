"""The parts of the interpreter, in one package so that none hides a module of the user's."""
