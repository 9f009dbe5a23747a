# Types for the local MariaDB server. datum's manual describes them in docs/databases.md.
datum: v1alpha1
type: Extension
name: MariadbUser
source: extensions/mariadb
description: An account of the local MariaDB server.
identity: [user, host]
schema:
  properties:
    user: {type: string, minLength: 1, description: "The user's name, if it is not the resource's."}
    host:
      type: string
      default: localhost
      pattern: "^[A-Za-z0-9_.%:/-]+$"
      description: "Where the user connects from. The default is `localhost`, and `%` is anywhere."
    password:
      type: string
      minLength: 1
      writeOnly: true
      description: The password as plain text. Without one, a new account is for the system user of the same name.
    locked: {type: boolean, description: Whether the server refuses the account's logins.}
    connectionLimit:
      type: integer
      minimum: 0
      maximum: 2147483647
      description: How many connections the account can have at once. 0 is the server's limit.
  additionalProperties: false
---
datum: v1alpha1
type: Extension
name: MariadbDatabase
source: extensions/mariadb
description: A database of the local MariaDB server.
identity: [database]
schema:
  properties:
    database: {type: string, minLength: 1, description: "The database's name, if it is not the resource's."}
    # The server would store `utf8` as utf8mb3 or utf8mb4, depending on its settings.
    characterSet:
      type: string
      pattern: "^[a-z0-9]+$"
      not: {const: utf8}
      description: "The character set of new tables, such as utf8mb4."
    collation:
      type: string
      pattern: "^[a-z0-9_]+$"
      not: {pattern: "^(utf8|uca1400)_"}
      description: "The full name of the collation of new tables, such as utf8mb4_bin."
    dropData: {type: boolean, description: "Allows `state: absent` to delete the database with its data."}
  additionalProperties: false
  if: {properties: {state: {const: absent}}, required: [state]}
  then: {properties: {dropData: {const: true}}, required: [dropData]}
---
datum: v1alpha1
type: Extension
name: MariadbGrant
source: extensions/mariadb
description: The privileges of one account on a database, a table or the whole server.
identity: [user, host, database, table, pattern]
schema:
  properties:
    user: {type: string, minLength: 1, description: The account's user.}
    host: {type: string, default: localhost, pattern: "^[A-Za-z0-9_.%:/-]+$", description: "The account's host. The default is `localhost`."}
    database: {type: string, default: "", minLength: 1, description: The database.}
    pattern: {type: boolean, default: false, description: "Makes `%` and `_` in `database` wildcards."}
    table: {type: string, default: "", minLength: 1, description: A table or view of the database.}
    global: {type: boolean, const: true, description: "The whole server, in place of `database`."}
    privileges:
      type: array
      uniqueItems: true
      minItems: 1
      items: {type: string, pattern: "^[A-Z][A-Z_ ]*$"}
      description: "All that the account holds there. With `state: absent`, the privileges to revoke."
  additionalProperties: false
  required: [user]
  dependentRequired: {table: [database], pattern: [database]}
  not: {required: [table, pattern]}
  allOf:
    - if: {required: [global]}
      then: {not: {required: [database]}}
      else: {required: [database]}
    - if: {properties: {state: {const: absent}}, required: [state]}
      else: {required: [privileges]}
