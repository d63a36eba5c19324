"""Which module of a package uses which, read from the source. Imports for type checks count too."""

import ast
from collections import defaultdict
from importlib.util import resolve_name
from typing import NamedTuple


class Use(NamedTuple):
    user: str  # a module
    used: str  # the dotted path of a module, or of a name in one

    @property
    def from_part(self):
        return self.user.split(".")[1]

    @property
    def to_part(self):
        return self.used.split(".")[1]

    @property
    def is_private(self):
        """Whether the path has an underscore below the top of another part."""
        inner = self.used.split(".")[2:]
        return self.to_part != self.from_part and any(map(_is_private, inner))


class Package:
    """`folders` maps dotted names to paths. `homes` has the module of each name at the top."""

    def __init__(self, folders, homes):
        self.name, self.homes = min(folders), homes
        self.trees, self.parents = {}, {}
        for name, folder in folders.items():
            for path in [*folder.rglob("*.py"), *folder.glob("*.pyi")]:
                dotted = ".".join([name, *path.relative_to(folder).with_suffix("").parts])
                module = dotted.removesuffix(".__init__")
                self.trees[module] = ast.parse(path.read_text("utf-8"))
                self.parents[module] = dotted.rpartition(".")[0]
        del self.trees[self.name]  # it only loads names on demand

    def uses(self):
        found = {Use(module, path) for module in self.trees for path in self._paths_in(module)}
        return sorted(found)

    def graph(self):
        """The modules that each module uses."""
        graph = defaultdict(set)
        for user, used in self.uses():
            while used and used not in self.trees:
                used = used.rpartition(".")[0]
            graph[user] |= {used} - {user}
        return graph

    def foreign_attributes(self, heirs):
        """Where `thing._name` is read or set, though only other parts define that name.

        `heirs` lists, for some parts, the others that share their names.
        """
        owners, touched = defaultdict(set), set()
        for module, tree in self.trees.items():
            part = module.split(".")[1]
            for node in ast.walk(tree):
                for name in _names_defined_by(node):
                    owners[name] |= {part, *heirs.get(part, ())}
                if isinstance(node, ast.Attribute) and not _is_own(node):
                    touched.add((module, node.attr))
        return [
            f"{module}: {name}"
            for module, name in sorted(touched)
            if _is_private(name) and name in owners and module.split(".")[1] not in owners[name]
        ]

    def _paths_in(self, module):
        nodes = list(ast.walk(self.trees[module]))
        imported = [alias for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        aliases = {self.name, *(alias.asname for alias in imported if alias.name == self.name)}
        paths = [alias.name for alias in imported]
        for node in nodes:
            match node:
                case ast.ImportFrom(module=name, level=level):
                    base = resolve_name("." * level + (name or ""), self.parents[module])
                    paths += [f"{base}.{alias.name}" for alias in node.names]
                case ast.Attribute(ast.Name(name), attribute) if name in aliases:
                    paths.append(f"{self.name}.{attribute}")
                case ast.Call(ast.Name("getattr"), [ast.Name(name), *_]) if name in aliases:
                    paths += [f"{self.name}.{export}" for export in self.homes]  # it may be any
                case ast.Call(ast.Name("import_module"), [ast.Constant(name), *_]):
                    paths.append(resolve_name(name, self.parents[module]))
        for top, _, rest in (path.partition(".") for path in paths):
            if top == self.name and rest and rest != "__version__":
                yield f"{top}.{self.homes[rest]}.{rest}" if rest in self.homes else f"{top}.{rest}"


def _is_private(name):
    return name.startswith("_") and not name.endswith("__")


def _is_own(attribute):
    return ast.unparse(attribute.value) in ("self", "cls", "super()")


def _names_defined_by(node):
    if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and _is_own(node):
        yield node.attr
    for statement in node.body if isinstance(node, ast.ClassDef) else ():
        match statement:
            case (
                ast.FunctionDef(name) | ast.AnnAssign(ast.Name(name)) | ast.Assign([ast.Name(name)])
            ):
                yield name
