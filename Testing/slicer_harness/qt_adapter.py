"""Slicer's `qt` module (PythonQt) on PySide6. Whatever would fail or be ignored in the application raises here."""

import enum
import inspect
import types

from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

errors_in_slots = []
"""PythonQt only prints these. The tests fail on any."""

custom_widgets = []
"""The classes that a .ui file may name besides Qt's own."""


class Constant(int):
    """An enum member as PythonQt gives it, an int, which remembers what PySide6 wants back."""

    def __new__(cls, member):
        constant = super().__new__(cls, member.value)
        constant.member = member
        return constant

    def __or__(self, other):
        return Constant(self.member | other.member)


def wrap(value):
    if isinstance(value, enum.Enum):
        return Constant(value)
    if isinstance(value, list | tuple):
        return tuple(map(wrap, value))
    if isinstance(value, QtCore.QObject | QtWidgets.QTableWidgetItem | QtGui.QIcon):
        return Instance(value)
    return value


def unwrap(value):
    if isinstance(value, Constant):
        return value.member
    if isinstance(value, list | tuple):
        return [unwrap(item) for item in value]
    return value._wrapped if isinstance(value, Instance) else value


def _positional_only(function):
    def call(*arguments):
        return wrap(function(*map(unwrap, arguments)))

    return call


def _slot(function):
    """`function` given as many of a signal's arguments as it declares, defaults included."""
    kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
    count = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)

    def call(*arguments):
        try:
            function(*wrap(arguments if inspect.Parameter.VAR_POSITIONAL in kinds else arguments[:count]))
        except Exception as error:
            errors_in_slots.append(error)

    return call


class Signal:
    def __init__(self, signal):
        self._signal = signal

    def __call__(self, *arguments):
        self._signal.emit(*arguments)

    def connect(self, function):
        self._signal.connect(_slot(function))
        return True


class Instance:
    def __init__(self, wrapped):
        object.__setattr__(self, "_wrapped", wrapped)

    def _property(self, name):
        if not isinstance(self._wrapped, QtCore.QObject):
            return None
        meta = self._wrapped.metaObject()
        index = meta.indexOfProperty("objectName" if name == "name" else name)
        return meta.property(index) if index >= 0 else None

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        if (found := self._property(name)) is not None:
            return wrap(found.read(self._wrapped))
        member = getattr(self._wrapped if hasattr(self._wrapped, name) else type(self._wrapped), name)
        if isinstance(member, QtCore.SignalInstance):
            return Signal(member[bool] if name == "clicked" else member)
        return _positional_only(member) if callable(member) else wrap(member)

    def __setattr__(self, name, value):
        found = self._property(name)
        if found is None or not found.write(self._wrapped, unwrap(value)):
            raise AttributeError(f"{type(self._wrapped).__name__}.{name} cannot be set to {value!r}")

    def __eq__(self, other):
        return self._wrapped is unwrap(other)

    def __hash__(self):
        return id(self._wrapped)

    def connect(self, signature, function):
        if self._wrapped.metaObject().indexOfSignal(signature.replace("vtkMRMLNode*", "PyObject")) < 0:
            raise AttributeError(f"{type(self._wrapped).__name__} has no signal {signature}")
        name, _, parameters = signature.partition("(")
        return getattr(self, name).connect(function if parameters != ")" else lambda: function())


class Class:
    def __init__(self, wrapped):
        self._wrapped = wrapped

    def __call__(self, *arguments):
        return _positional_only(self._wrapped)(*arguments)

    def __getattr__(self, name):
        member = getattr(self._wrapped, name)
        if self._wrapped is QtCore.QTimer and name == "singleShot":
            return lambda milliseconds, function: member(milliseconds, _slot(function))
        return _positional_only(member) if callable(member) else wrap(member)


class _UiLoader(QtUiTools.QUiLoader):
    def __init__(self):
        super().__init__()
        for widget in custom_widgets:
            self.registerCustomWidget(widget)


def make_module():
    """Only the classes in use, each of which Qt 5.15 and Qt 6 both have."""
    module = types.ModuleType("qt")
    widgets = QtWidgets.QApplication, QtWidgets.QLabel, QtWidgets.QTableWidgetItem
    for used in (QtCore.QFile, QtCore.QTimer, QtGui.QKeySequence, QtGui.QShortcut, *widgets):
        setattr(module, used.__name__, Class(used))
    module.QUiLoader = Class(_UiLoader)
    return module
