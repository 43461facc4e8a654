#!/usr/bin/env bash
source "$(dirname "$0")/../common.sh"

database warehouse -c "CREATE TABLE sale (shop text, id int, total numeric, PRIMARY KEY (shop, id))"
for shop in north south west; do
    database "shop_$shop" -c "CREATE TABLE sale (id int PRIMARY KEY, total numeric)" \
        -c "INSERT INTO sale VALUES (1, 10), (2, 20)"
    SHOP=$shop start millrace.yml
done
for shop in north south west; do
    SHOP=$shop catch_up millrace.yml
done

echo "North changes sale 1, south deletes sale 2, and west truncates its table."
sql shop_north -c "UPDATE sale SET total = 11 WHERE id = 1"
sql shop_south -c "DELETE FROM sale WHERE id = 2"
sql shop_west -c "TRUNCATE sale" -c "INSERT INTO sale VALUES (3, 30)"
for shop in north south west; do
    SHOP=$shop catch_up millrace.yml
done
sql warehouse -c "TABLE sale ORDER BY shop, id"
