<?xml version="1.0" encoding="UTF-8"?>
<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope" xmlns:a="http://www.w3.org/2005/08/addressing">
<s:Header><a:MessageID>urn:uuid:1</a:MessageID><Security s:mustUnderstand="1"><UsernameToken>
<Username>nvr</Username><Password Type="#PasswordDigest">AAAA</Password><Nonce>AAAA</Nonce>
<Created>2027-01-31T12:00:00.5+01:00</Created></UsernameToken></Security></s:Header>
<s:Body><OPERATION xmlns="NAMESPACE">
<ProfileToken>gate</ProfileToken><NodeToken>ptz_gate</NodeToken><Token>gate</Token>
<PTZConfigurationToken>ptz_gate</PTZConfigurationToken><ConfigurationToken>PART</ConfigurationToken>
<Type>All</Type><Category>All</Category><IncludeCapability>true</IncludeCapability><Protocol>RTSP</Protocol>
<Configuration token="PART"><Resolution><Width>160</Width></Resolution></Configuration>
<PTZConfiguration token="PART"><DefaultPTZTimeout>PT10S</DefaultPTZTimeout></PTZConfiguration>
<Position><PanTilt x="0.5" y="-0.5"/><Zoom x="1"/></Position>
<Translation><PanTilt x="1" y="1" space="http://www.onvif.org/ver10/tptz/PanTiltSpaces/TranslationSpaceFov"/><Zoom x="-0.1"/></Translation>
<Velocity><PanTilt x="-1" y="0.1"/><Zoom x="0.5"/></Velocity><Timeout>PT1M1.5S</Timeout>
<Speed><PanTilt x="1" y="1"/><Zoom x="1"/></Speed><PanTilt>true</PanTilt><Zoom>false</Zoom>
<PresetToken>1</PresetToken><PresetName>a &lt;b&gt;</PresetName>
</OPERATION></s:Body></s:Envelope>
