datum: v1alpha1
type: Package
name: python3
desired: {}
---
datum: v1alpha1
type: User
name: shop
desired: {system: true, home: /opt/shop, shell: /usr/sbin/nologin}
---
datum: v1alpha1
type: Archive
name: shop
desired:
  path: /opt/shop
  source: files/shop-{{ release }}.tar.gz
  strip: 1
  purge: true
---
datum: v1alpha1
type: File
name: shop-unit
desired:
  path: /etc/systemd/system/shop.service
  content: |
    [Service]
    User=shop
    ExecStart=/opt/shop/serve

    [Install]
    WantedBy=multi-user.target
---
datum: v1alpha1
type: Service
name: shop
requires: ["Package[python3]", "User[shop]", "PostgresDatabase[shop]"]
restartOn: ["Archive[shop]", "File[shop-unit]"]
onFailure: rollback
desired: {state: running, enabled: true}
