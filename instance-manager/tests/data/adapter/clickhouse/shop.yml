destination: a
outerAdapterKey: ch
dbMapping:
  mirrorDb: true
  database: shop
