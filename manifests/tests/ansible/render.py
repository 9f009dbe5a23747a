"""Renders templates as ansible-core's `template` module does, without a playbook for each.

Usage: render.py VARIABLES < templates.json
Prints a JSON list with {"text": ...} or {"error": ...} for each template.
"""

import importlib
import json
import sys
import types


def main() -> None:
    # Debian's package doesn't bring passlib, which would change the rounds of `password_hash`.
    sys.modules["passlib"] = types.ModuleType("passlib")
    # Ansible has no type annotations, so it is imported by name.
    loader = importlib.import_module("ansible.parsing.dataloader").DataLoader()
    templating = importlib.import_module("ansible.template")
    results = []
    for template in json.load(sys.stdin):
        # A template may change its variables, so each gets a fresh copy.
        variables = loader.load_from_file(sys.argv[1])
        variables.update(ansible_managed="Ansible managed", inventory_hostname="web1")
        variables["vars"] = dict(variables)
        templar = templating.Templar(loader=loader, variables=variables)
        try:
            results.append({"text": templar.do_template(template, escape_backslashes=False)})
        except Exception as error:
            results.append({"error": str(error)})
    json.dump(results, sys.stdout)


main()
