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
type: Command
name: shop-role
requires: Service[postgresql@*]
desired:
  user: postgres
  check: [psql, -At, -c, "select count(*) from pg_roles where rolname = 'shop'"]
  output: "1"
  apply: [createuser, shop]
---
datum: v1alpha1
type: Command
name: shop-database
requires: Command[shop-role]
desired:
  user: postgres
  check: [psql, -d, shop, -c, "select 1"]
  apply: [createdb, --owner=shop, shop]
