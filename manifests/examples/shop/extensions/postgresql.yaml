# Types for the local PostgreSQL server. datum's manual describes them in docs/databases.md.
datum: v1alpha1
type: Extension
name: PostgresRole
source: extensions/postgresql
description: A role of the local PostgreSQL server.
identity: [role]
schema:
  properties:
    role: {type: string, minLength: 1, description: "The role's name, if it is not the resource's."}
    password: {type: string, minLength: 1, writeOnly: true, description: The password as plain text.}
    login: {type: boolean, description: Whether the role can log in. A new role can't.}
    superuser: {type: boolean, description: Whether the role passes every check of privileges.}
    createDatabase: {type: boolean, description: Whether the role can create databases.}
    createRole: {type: boolean, description: Whether the role can create roles.}
    inherit: {type: boolean, description: Whether the role has the privileges of its groups.}
    replication: {type: boolean, description: Whether the role can connect for replication.}
    bypassRowSecurity: {type: boolean, description: Whether the role bypasses row-level security.}
    connectionLimit:
      type: integer
      minimum: -1
      maximum: 2147483647
      description: How many connections the role can have at once. -1 is no limit.
    memberOf:
      type: array
      uniqueItems: true
      items: {type: string, minLength: 1}
      description: All the roles that this role is a member of.
  additionalProperties: false
---
datum: v1alpha1
type: Extension
name: PostgresDatabase
source: extensions/postgresql
description: A database of the local PostgreSQL server.
identity: [database]
schema:
  properties:
    database: {type: string, minLength: 1, description: "The database's name, if it is not the resource's."}
    owner: {type: string, minLength: 1, description: The role that owns the database.}
    encoding: {type: string, minLength: 1, readOnly: true, description: "The encoding, such as UTF8."}
    locale: {type: string, minLength: 1, readOnly: true, description: "The locale, such as C.UTF-8."}
    connectionLimit:
      type: integer
      minimum: -1
      maximum: 2147483647
      description: How many connections the database accepts at once. -1 is no limit.
    dropData: {type: boolean, description: "Allows `state: absent` to delete the database with its data."}
  additionalProperties: false
  if: {properties: {state: {const: absent}}, required: [state]}
  then: {properties: {dropData: {const: true}}, required: [dropData]}
---
datum: v1alpha1
type: Extension
name: PostgresPrivilege
source: extensions/postgresql
description: The privileges of one role on a database, a schema, a table, or all of a schema's tables or sequences.
identity: [role, database, schema, table, all]
schema:
  properties:
    role: {type: string, minLength: 1, description: "The role that holds the privileges, or `public` for every role."}
    database: {type: string, minLength: 1, description: The database.}
    schema: {type: string, default: "", minLength: 1, description: "A schema of the database. With `table` or `all`, the default is `public`."}
    table: {type: string, default: "", minLength: 1, description: A table or view of the schema.}
    all: {type: string, default: "", enum: [tables, sequences], description: "Every table and view, or every sequence, of the schema."}
    privileges:
      type: array
      uniqueItems: true
      minItems: 1
      items:
        type: string
        enum: [ALL, CONNECT, CREATE, TEMPORARY, USAGE, SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER, MAINTAIN]
      description: "All that the role holds there. With `state: absent`, the privileges to revoke."
  additionalProperties: false
  required: [role, database]
  not: {required: [table, all]}
  if: {properties: {state: {const: absent}}, required: [state]}
  else: {required: [privileges]}
---
datum: v1alpha1
type: Extension
name: PostgresExtension
source: extensions/postgresql
description: An extension, such as pg_trgm, in a database of the local PostgreSQL server.
identity: [database, extension]
schema:
  properties:
    extension: {type: string, minLength: 1, description: "The extension's name, if it is not the resource's."}
    database: {type: string, minLength: 1, description: The database that has the extension.}
    schema: {type: string, minLength: 1, description: The schema that holds the extension's objects.}
    version: {type: string, minLength: 1, description: The extension's version.}
    dropData: {type: boolean, description: "Allows `state: absent` to remove an extension that has tables."}
  additionalProperties: false
  required: [database]
