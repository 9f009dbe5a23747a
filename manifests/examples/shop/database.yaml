datum: v1alpha1
type: Package
name: postgresql
desired: {}
---
datum: v1alpha1
type: Setting
name: postgres-{{ item.key }}
forEach: "{'max_connections': 50, 'shared_buffers': '64MB'}"
requires: Package[postgresql]
desired:
  path: /etc/postgresql/{{ postgres }}/main/postgresql.conf
  key: "{{ item.key }}"
  value: "{{ item.value }}"
---
datum: v1alpha1
type: Service
name: postgresql@{{ postgres }}-main
restartOn: Setting[postgres-*]
desired: {state: running}
---
datum: v1alpha1
type: PostgresRole
name: shop
# The types come from extensions/postgresql, which is a Python program.
requires: ["Service[postgresql@*]", "Package[python3]"]
desired: {login: true}
---
datum: v1alpha1
type: PostgresDatabase
name: shop
requires: PostgresRole[shop]
desired: {owner: shop}
