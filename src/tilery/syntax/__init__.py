"""MLIR's text: the parser, the printer, and the formats in which ops declare their syntax."""

from tilery.syntax.attribute_parser import AttributeParser, register_syntax
from tilery.syntax.directives import mixed_list_text, parse_mixed_list
from tilery.syntax.formats import assemble, directive
from tilery.syntax.op_parser import Argument
from tilery.syntax.parser import Parser
from tilery.syntax.printer import Printer, print_ir

__all__ = [
    "Argument",
    "AttributeParser",
    "Parser",
    "Printer",
    "assemble",
    "directive",
    "mixed_list_text",
    "parse_mixed_list",
    "print_ir",
    "register_syntax",
]
