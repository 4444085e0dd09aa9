destination: a
outerAdapterKey: MYSQL1
dbMapping:
  database: shop
  table: user
  targetTable: archive.user
  mapAll: true
